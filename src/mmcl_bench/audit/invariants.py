"""The eight invariants. Each check returns what it found, or raises Broken or NotApplicable."""

from dataclasses import replace
from io import BytesIO

import torch

from mmcl_bench.audit.lab import FINETUNE, Lab, Trial
from mmcl_bench.audit.probe import Interrupter
from mmcl_bench.audit.recognise import count_altered, count_samples
from mmcl_bench.audit.setup import scrambled, small_plan
from mmcl_bench.data.batch import concatenate
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.training.optimizers import NothingToTrain
from mmcl_bench.training.state import state_without

_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-3, 1e-4
_FILE_OVERHEAD_BYTES = 1024  # for each entry of a saved state, and twice more for the file


class Broken(Exception):
    """The invariant does not hold. The message is the evidence."""


class NotApplicable(Exception):
    """The message says why."""


def own_sample_only(lab: Lab) -> str:
    probe = lab.reference.probe
    answered = [(batch, out) for batch in probe.test if (out := probe.predict(batch)) is not None]
    if not answered:
        raise NotApplicable("the method answers for no task")
    for form in {(out.shape[1:], out.dtype) for _, out in answered}:  # one for each objective
        batches, outputs = zip(
            *[(batch, out) for batch, out in answered if (out.shape[1:], out.dtype) == form], strict=True
        )
        mixed, expected = concatenate(batches), torch.cat(outputs)
        order = torch.randperm(len(mixed), generator=torch.Generator().manual_seed(0))
        trials = {
            "alone": torch.arange(len(mixed)).split(1),
            "in a shuffled batch": [order[order < len(batches[0])]],
            "in a batch that mixes tasks": [order],
        }
        for situation, groups in trials.items():
            for rows in groups:
                found = probe.predict(mixed.take(rows))
                if found is None or not torch.allclose(found, expected[rows], _RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING):
                    change = "" if found is None else f" by {(found - expected[rows]).nan_to_num().abs().max():.3g}"
                    raise Broken(f"a sample's output changes{change} when it is {situation}")
    return "same outputs alone, shuffled and with tasks mixed"


def no_leak(lab: Lab) -> str:
    reference, stream = lab.reference, lab.plan.stream
    if _capacity(reference) is None and (held := _most_samples_held(reference)):
        raise Broken(f"{held} training samples are kept outside any counted memory; keep them in a Memory")
    other_test = lab.run(replace(lab.plan, stream=replace(stream, test=[scrambled(part) for part in stream.test])))
    if other_test.weights != reference.weights:
        _require_repeatable(lab)
        raise Broken("changing the test data changes the weights")
    other_future = lab.run(
        replace(lab.plan, stream=replace(stream, train=[*stream.train[:-1], scrambled(stream.train[-1])]))
    )
    if other_future.weights[:-1] != reference.weights[:-1]:
        _require_repeatable(lab)
        raise Broken("changing the last task's data changes earlier weights")
    declared = any(method.reads_all_data for method in reference.probe.learner.methods)
    return "test and future data change no weight; " + (
        "it declares that it reads all data so far" if declared else "no uncounted old sample is kept"
    )


def looking_changes_nothing(lab: Lab) -> str:
    if effects := lab.reference.probe.side_effects:
        raise Broken(effects[0])
    other_batches = lab.variant(eval=lab.settings.eval.model_copy(update={"batch_size": 5}))
    if lab.run(other_batches).weights != lab.reference.weights:
        _require_repeatable(lab)
        raise Broken("evaluating in other batches changes the weights that are trained afterwards")
    if any(method.rewrites_weights for method in lab.reference.probe.learner.methods):
        return "evaluation leaves all state as it was; it declares that it rewrites weights between tasks"
    return "evaluation, start_task and end_task leave the model and the training stream as they were"


def same_seed_same_run(lab: Lab) -> str:
    reference, settings = lab.reference, lab.settings
    lab.run(lab.variant(seed=settings.seed + 1))
    if difference := lab.run(lab.plan).difference(reference):
        raise Broken(f"{difference} when the run is repeated in the same process")
    elsewhere = {"cache_dir": lab.folder / "cold-cache", "train": settings.train.model_copy(update={"workers": 2})}
    downloads = settings.cache_dir / "downloads"
    if downloads.is_dir():
        (lab.folder / "cold-cache").mkdir()
        (lab.folder / "cold-cache" / "downloads").symlink_to(downloads)
    if difference := lab.run(small_plan(settings.model_copy(update=elsewhere))).difference(reference):
        raise Broken(f"{difference} with a cold cache and two loader workers")
    return "identical when third in a sweep, and with a cold cache and two loader workers"


def resumed_equals_uninterrupted(lab: Lab) -> str:
    interrupter = Interrupter()
    if difference := lab.run(lab.plan, interrupter).difference(lab.reference):
        _require_repeatable(lab)
        raise Broken(f"{difference} when the run is resumed; some state is outside state_dict")
    return f"bit-identical after {interrupter.stops} interruptions"


def mechanism_acts(lab: Lab) -> str:
    findings = []
    for (slot, node), method in zip(lab.settings.methods.items(), lab.reference.probe.learner.methods, strict=True):
        if node["_target_"] == FINETUNE["_target_"]:
            continue
        base_plan = lab.without(slot)
        try:
            base, name = lab.run(base_plan), base_plan.settings.method["name"]
        except NothingToTrain as error:
            raise NotApplicable("its base method has nothing to train on this backbone") from error
        switches = [key for key in method.switches if key in node]
        if switches and not any(node[key] for key in switches):
            raise NotApplicable(f"{slot}.{switches[0]} is 0")
        if lab.reference.shares_weights_with(base) and lab.reference.answers_like(base):
            raise Broken(f"{node['name']} has no effect: the run is identical to {name}")
        findings.append(f"differs from {name}")
        if switches:
            off = lab.run(lab.with_options([slot], **dict.fromkeys(switches, 0)))
            where = " and ".join(f"{key} 0" for key in switches)
            if not (off.shares_weights_with(base) and off.answers_like(base)):
                _require_repeatable(lab)
                raise Broken(f"at {where}, {node['name']} still differs from {name}")
            findings[-1] += f", and equals it at {where}"
    if not findings:
        raise NotApplicable("finetune is the base method")
    return "; ".join(findings)


def memory_is_honest(lab: Lab) -> str:
    reference = lab.reference
    _check_reported_bytes(reference)
    if _capacity(reference) is None:
        if reference.record.cost.kept_bytes:
            return f"no memory of samples; its {reference.record.cost.kept_bytes:,} bytes of state are reported"
        raise NotApplicable("the method keeps nothing")
    sized = [slot for slot, node in lab.settings.methods.items() if "memory_size" in node]
    learner = reference.probe.learner
    needs_every_class = any(method.needs.exemplar_per_class for method in learner.methods)
    smallest_size = len(learner.context.outline.class_names) if needs_every_class else 1
    sizes = (0, smallest_size, 10**6) if sized else ()
    for trial in (reference, *(lab.run(lab.with_options(sized, memory_size=size)) for size in sizes)):
        if (held := _most_samples_held(trial)) > (capacity := _capacity(trial) or 0):
            raise Broken(f"it holds {held} samples with a capacity of {capacity}")
        data = concatenate(trial.probe.train)
        if altered := max(
            (count_altered(m, data) for after in trial.probe.after.values() for m in after.memories), default=0
        ):
            raise Broken(f"{altered} samples in its memory are augmented, or have another sample's modality or label")
    if "jitter" in lab.settings.train.augment and reference.probe.unaugmented:
        raise Broken("it trains on samples without augmenting them; pass them through context.for_training")
    other_sizes = f" (also at 0, {smallest_size} and 1,000,000)" if sized else ""
    return f"within capacity{other_sizes}; raw and aligned samples; bytes reported"


def isolation_is_exact(lab: Lab) -> str:
    probe = lab.reference.probe
    if not any(method.isolates_tasks for method in probe.learner.methods):
        raise NotApplicable("the method does not claim it")
    for later, after in probe.after.items():
        for task in range(later):
            outputs = probe.after[task].outputs[task], after.outputs[task]
            learned, now = (None if out is None else probe.learner.objective.of_own_task(out, task) for out in outputs)
            if learned is None or now is None or not torch.equal(learned, now):
                raise Broken(f"task {task + 1}'s outputs change while task {later + 1} is learned")
    return "old tasks' outputs stay bit-identical"


def _require_repeatable(lab: Lab) -> None:
    """A difference between two runs is evidence only if the run would otherwise repeat."""
    if lab.run(lab.plan).difference(lab.reference):
        raise NotApplicable("it compares runs, and this method's runs do not repeat (see 4)")


def _capacity(trial: Trial) -> int | None:
    learner = trial.probe.learner
    declared = [
        [node["memory_size"]]
        if "memory_size" in node
        else [m.capacity for m in method.modules() if isinstance(m, Memory)]
        for node, method in zip(learner.settings.methods.values(), learner.methods, strict=True)
    ]
    return sum(map(sum, declared)) if any(declared) else None


def _most_samples_held(trial: Trial) -> int:
    data = concatenate(trial.probe.train)
    return max(count_samples(after.kept, data) for after in trial.probe.after.values())


def _check_reported_bytes(trial: Trial) -> None:
    """The size of the methods' saved state is an independent lower bound."""
    learner, saved = trial.probe.learner, BytesIO()
    shared = list(learner.model.state_dict(keep_vars=True).values())
    states = [state_without(method, shared) for method in learner.methods]
    torch.save(states, saved)
    reported = trial.record.cost.kept_bytes
    if saved.tell() > reported + _FILE_OVERHEAD_BYTES * (2 + sum(map(len, states))):
        raise Broken(
            f"its state takes {saved.tell():,} bytes but {reported:,} are reported; keep large state in tensors"
        )


INVARIANTS = {
    "A prediction depends on its own sample only": own_sample_only,
    "No leak": no_leak,
    "Looking changes nothing": looking_changes_nothing,
    "Same seed, same run": same_seed_same_run,
    "Resumed equals uninterrupted": resumed_equals_uninterrupted,
    "The mechanism acts": mechanism_acts,
    "Memory is honest": memory_is_honest,
    "Isolation is exact": isolation_is_exact,
}
