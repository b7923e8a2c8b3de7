"""Refusing combinations that cannot work, with the choices that would."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import cast

from omegaconf import OmegaConf

from mmcl_bench.config.choices import choices
from mmcl_bench.config.settings import Component, Settings
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import SOLE_HOOKS, Method
from mmcl_bench.models.base import Model
from mmcl_bench.results.identity import flatten
from mmcl_bench.scenarios.changing_modalities import ModalityDynamic
from mmcl_bench.scenarios.stream import Outline, Scenario

Methods = Mapping[str, partial[Method]]

_BACKBONES = {
    "fused": "an encoder for each modality, under a head of its own. Use backbone=mlp, cnn, resnet18 or fusion",
    "from scratch": "a network that is trained from scratch. Use backbone=mlp, cnn or resnet18",
    "pretrained": "a pretrained transformer. Use backbone=dinov2 or vit for images, minilm for text, fusion for "
    "several modalities, or smolvlm for questions",
    "dual encoder": "a pretrained image-text model. Use backbone=siglip or clip, on images or images with text",
}
_EXAMPLE_DATA = {
    "classify": "dataset=digits or cifar10, in scenario=cil or scenario=til or scenario=dil",
    "retrieve": "dataset=digit_captions or flickr8k, in scenario=dil",
    "generate": "dataset=digit_questions or daquar, in scenario=gdil",
}


class IncompatibleError(UserError):
    """The chosen parts cannot work together."""


def method_classes(methods: Methods) -> dict[str, type[Method]]:
    for slot, method in methods.items():
        if not (inspect.isclass(method.func) and issubclass(method.func, Method)):
            raise UserError(f"{slot}._target_ must be a subclass of mmcl_bench.api.Method.")
    return {slot: cast(type[Method], method.func) for slot, method in methods.items()}


def check_methods(settings: Settings, scenario: Scenario, methods: Methods) -> None:
    classes = method_classes(methods)
    for slot, method in classes.items():
        _check_options(slot, methods[slot])
        _check_needs(settings, scenario, settings.methods[slot]["name"], method)
    if settings.dataset.modalities:
        check_modalities(settings, methods, settings.dataset.modalities)
    if any(isinstance(count := settings.trainer.get(key), int) and count > 1 for key in ("devices", "num_nodes")):
        check_distributed(settings, methods)
    if settings.addon:
        pair = f"{settings.method['name']} and {settings.addon['name']} cannot be combined"
        if classes["method"] is classes["addon"]:
            raise IncompatibleError(f"{pair}: they are the same method. Choose another add-on.")
        for slot, other in (("method", "addon"), ("addon", "method")):
            if classes[slot].exclusive and not classes[other].combines_with_any:
                raise IncompatibleError(
                    f"{pair}: {settings.methods[slot]['name']} takes the network over. Use it alone."
                )
        for hook, decision in SOLE_HOOKS.items():
            if all(method.overrides(hook) for method in classes.values()):
                raise IncompatibleError(f"{pair}: both decide {decision}. Choose another add-on.")


def check_objectives(settings: Settings, scenario: Scenario, model: partial[Model]) -> None:
    wanted, data = settings.objectives, settings.dataset.name
    if others := wanted - set(scenario.objectives):
        # One data set that generates or retrieves has no modality to spare, so it makes no modality-dynamic stream.
        unsuited = () if settings.dataset.parts or len(wanted) > 1 else (ModalityDynamic,)
        suitable = _scenarios(lambda candidate: wanted <= set(candidate.objectives) and candidate not in unsuited)
        questions = " For questions, use digit_questions, daquar or vqa_v2." * (scenario.objectives == ("generate",))
        raise IncompatibleError(
            f"{data} has tasks that {min(others)}, and scenario={settings.scenario['name']} has none. "
            f"Use {suitable}.{questions}"
        )
    if others := wanted - set(getattr(model.func, "objectives", wanted)):
        example = "smolvlm" if "generate" in others else "siglip"
        raise IncompatibleError(
            f"{settings.backbone['name']} cannot {min(others)}, as {data} needs. Use backbone={example}, fusion or mlp."
        )


def check_modalities(settings: Settings, methods: Methods, modalities: list[str]) -> None:
    for slot, method in method_classes(methods).items():
        if len(modalities) < method.needs.modalities:
            raise IncompatibleError(
                f"{settings.methods[slot]['name']} needs {method.needs.modalities} modalities, but the data has only "
                f"{', '.join(modalities)}. Use a multimodal data set, such as digits or av_digits."
            )


def check_classes(settings: Settings, methods: Methods, outline: Outline) -> None:
    """Refuse settings under which a class of the stream could never be predicted."""
    classes = method_classes(methods)
    class_count = len({label for task in outline.tasks for label in task.classes})
    for slot, method in classes.items():
        if method.needs.exemplar_per_class and 0 < (size := settings.methods[slot]["memory_size"]) < class_count:
            raise IncompatibleError(
                f"{settings.methods[slot]['name']} cannot predict a class without an exemplar, and "
                f"{slot}.memory_size={size} is less than the {class_count} classes. Set it to at least {class_count}."
            )
    if (
        settings.train.candidates == "task"
        and not outline.task_id_given
        and not any(method.learns_single_class_tasks for method in classes.values())
        and (names := [task.name for task in outline.tasks if len(task.classes) == 1])
    ):
        raise IncompatibleError(
            f"{len(names)} of {len(outline.tasks)} tasks have one class (the first is {names[0]!r}), so their loss "
            "is always 0 under train.candidates=task. Lower scenario.tasks, or set train.candidates=seen."
        )


def check_distributed(settings: Settings, methods: Methods) -> None:
    if "retrieve" in settings.objectives:
        raise IncompatibleError("Retrieval needs the whole batch as negatives on one device. Use trainer.devices=1.")
    for slot, method in method_classes(methods).items():
        if not method.distributed:
            raise IncompatibleError(
                f"{settings.methods[slot]['name']} does not declare `distributed = True`, so it cannot run on several "
                "devices. Use trainer.devices=1 and trainer.num_nodes=1."
            )


def _check_options(slot: str, method: partial[Method]) -> None:
    try:
        inspect.signature(method).bind()
    except TypeError as error:
        raise UserError(f"{slot}: {error}. Add it to the method's YAML file.") from error


def _check_needs(settings: Settings, scenario: Scenario, name: str, method: type[Method]) -> None:
    needs = method.needs

    def suits(candidate: type[Scenario]) -> bool:
        objectives = needs.objectives is None or candidate.objectives[0] in needs.objectives
        return objectives and (candidate.task_id_given or not needs.task_id)

    if needs.task_id and not scenario.task_id_given:
        chosen = f"scenario={settings.scenario['name']}"
        raise IncompatibleError(f"{name} needs the task id at test, which rules out {chosen}. Use {_scenarios(suits)}.")
    if needs.objectives and (others := settings.objectives - set(needs.objectives)):
        raise IncompatibleError(
            f"{name} can only {' or '.join(needs.objectives)}, and {settings.dataset.name} has tasks that "
            f"{min(others)}. Use data such as {_EXAMPLE_DATA[needs.objectives[0]]}."
        )
    if needs.backbone and needs.backbone not in _kinds_of(settings.backbone):
        raise IncompatibleError(f"{name} needs {_BACKBONES[needs.backbone]}.")
    if needs.frozen_backbone and not settings.backbone.get("frozen"):
        raise IncompatibleError(f"{name} needs a frozen encoder. Use backbone.frozen=true.")


def _kinds_of(backbone: Component) -> set[str]:
    pretrained = any(key.rpartition(".")[2] == "pretrained" and value for key, value in flatten(backbone).items())
    model = backbone["_target_"].rpartition(".")[2]
    kinds = {
        "fused": model == "FusedModel",
        "from scratch": model == "FusedModel" and not pretrained,
        "pretrained": pretrained,
        "dual encoder": model == "DualEncoder",
    }
    return {kind for kind, holds in kinds.items() if holds}


def _scenarios(suits: Callable[[type[Scenario]], bool]) -> str:
    files = {name: OmegaConf.load(path) for name, path in choices("scenario").items()}
    # A file that also picks a data set has its own keys under `scenario`.
    targets = {name: OmegaConf.select(file, "scenario", default=file)._target_ for name, file in files.items()}
    return " or ".join(f"scenario={name}" for name, target in targets.items() if suits(resolve_name(target)))
