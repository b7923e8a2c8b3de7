import multiprocessing
import pickle
import shutil
import signal
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from mmcl_bench import api
from mmcl_bench.audit.setup import audit_settings
from mmcl_bench.audit.verdicts import audit
from mmcl_bench.config.compose import compose
from mmcl_bench.data.table import Column
from mmcl_bench.errors import RunInterrupted
from mmcl_bench.models.feature_cache import FeatureCache
from mmcl_bench.models.pretrained.tower import Tower
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute


@pytest.mark.parametrize("name", ["siglip", "fusion", "timm"])
def test_a_second_method_makes_no_encoder_pass(run, backbone, monkeypatch, name):
    cold = run(*backbone(name), "method=ncm", "cache_dir=cache")
    assert cold.cost.encoded_items >= 300
    monkeypatch.setattr(torch.nn.Conv2d, "forward", None)
    monkeypatch.setattr(Tower, "through", None)
    warm = run(*backbone(name), "method=zero_shot", "cache_dir=cache")
    assert (warm.cost.encoded_items, warm.baseline) == (0, cold.baseline)
    assert warm.metrics["fwt"] == 0


@pytest.mark.parametrize("name", ["clip", "fusion", "smolvlm"])
def test_cached_and_uncached_training_agree(run, backbone, monkeypatch, name):
    overrides = [
        *backbone(name),
        "method=lwf",
        "backbone.train_blocks=1",
        "optimizer=sgd",
        "optimizer.lr=0.01",
        "train.epochs=1",
    ]
    cached = run(*overrides, "run_dir=cached", "cache_dir=cache")
    monkeypatch.setattr("mmcl_bench.models.feature_cache.StagedEncoder", type(None))
    uncached = run(*overrides, "run_dir=uncached", "cache_dir=other")
    assert cached.cost.encoded_items > uncached.cost.encoded_items == 0
    torch.testing.assert_close(
        *(api.load_model(folder).model.state_dict() for folder in ("cached", "uncached")), rtol=1e-3, atol=1e-5
    )


SHIFTED = ["scenario=dil", "dataset.modalities=[image]", "backbone.frozen=true", "optimizer=sgd", "cache_dir=cache"]


@pytest.mark.parametrize("shift", ["rotate", "permute"])
@pytest.mark.parametrize("method", ["method=er", "method=joint", "method=l2p +method@addon=er"])
def test_shifted_images_are_encoded_once_for_each_task(run, backbone, monkeypatch, shift, method):
    overrides = [*backbone("vit"), *SHIFTED, f"scenario.shift={shift}", *method.split()]
    cold = run(*overrides, "run_dir=cold")
    assert cold.cost.encoded_items == 3 * 300
    with monkeypatch.context() as patch:
        patch.setattr(Tower, "stem", None)
        assert run(*overrides, "run_dir=warm").weights_sha256 == cold.weights_sha256
    monkeypatch.setattr(Learner, "shift_is_cached", property(lambda _: False, lambda *_: None))
    uncached = run(*overrides, "run_dir=uncached", "cache_dir=other")
    assert uncached.cost.encoded_items == 0
    torch.testing.assert_close(
        *(api.load_model(folder).model.state_dict() for folder in ("cold", "uncached")), rtol=1e-3, atol=1e-5
    )


def test_another_seeds_permutations_are_not_served(run, backbone):
    overrides = [*backbone("vit"), *SHIFTED, "scenario.shift=permute"]
    encoded = [run(*overrides, f"seed={seed}").cost.encoded_items for seed in (0, 1)]
    assert encoded == [3 * 300, 2 * 300]  # the first task is not permuted


def test_a_checkpoint_whose_memory_holds_shifted_images_resumes(small, run, backbone, monkeypatch):
    class Stop(TaskCallback):
        def on_task_end(self, learner):
            raise RunInterrupted(signal.SIGTERM)

    overrides = [*backbone("vit"), *SHIFTED, "scenario.shift=rotate", "method=er"]
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "shift_is_cached", property(lambda _: False, lambda *_: None))
        whole = run(*overrides, "run_dir=whole")
        with pytest.raises(RunInterrupted):
            execute(make_plan(compose([*small, *overrides, "run_dir=stopped"])), [Stop()])
    [path] = Path("stopped/checkpoints").iterdir()
    checkpoint = {key: value for key, value in torch.load(path).items() if key != "shift_is_cached"}
    torch.save(checkpoint | {"format_version": 1}, path)
    assert run(*overrides, "run_dir=stopped").weights_sha256 == whole.weights_sha256


def test_nothing_stale_is_served(run, tiny):
    shutil.copytree(tiny / "vit", "weights")
    for k in range(12):
        Path(f"photos/class{k % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), 20 * k, np.uint8)).save(f"photos/class{k % 2}/{k}.png")

    def means(*overrides):
        data = [
            "dataset=eurosat",
            "dataset.path=photos",
            "scenario.tasks=1",
            "cache_dir=cache",
            "dataset.test_fraction=0.01",
        ]
        record = run(*data, "backbone=vit", "backbone.pretrained=weights", "method=ncm", *overrides)
        return tuple(api.load_model(record.run_dir).methods[0].sums.flatten().tolist())

    seen = [means(), means("backbone.image_size=8"), means("dataset.image_size=4", "trainer.precision=bf16-mixed")]
    Path("weights/preprocessor_config.json").write_text('{"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}')
    seen.append(means())
    weights = load_file("weights/model.safetensors")
    weights["vit.layernorm.bias"] += 1
    save_file(weights, "weights/model.safetensors")
    seen.append(means())
    for name in ("0.png", "2.png"):  # one of them at least is in the training split
        Image.fromarray(np.full((8, 8), 255, np.uint8)).save(f"photos/class0/{name}")
    seen.append(means())
    assert len(set(seen)) == len(seen)


PLUGIN = """
from mmcl_bench.models.pretrained.encoders import TimmEncoder

class Scaled(TimmEncoder):
    def __init__(self, spec, factor, **options):
        super().__init__(spec, **options)
        self.factor = factor

    def stem(self, inputs):
        return {sign} * self.factor * super().stem(inputs)
"""


def test_a_subclass_of_a_built_in_encoder_has_an_entry_for_its_code_and_options(run, backbone):
    Path("plugins/backbone").mkdir(parents=True)
    Path("plugins/backbone/scaled.yaml").write_text(
        "defaults: [timm, _self_]\nimage: {_target_: scaled_timm.Scaled, factor: 2}"
    )

    def compute_class_sums(*overrides):
        _, *options = backbone("timm")
        record = run(*overrides, *options, "method=ncm", "scenario.tasks=1", "cache_dir=cache", config_dir="plugins")
        return api.load_model(record.run_dir, "plugins").methods[0].sums, record.cost.encoded_items

    Path("plugins/scaled_timm.py").write_text(PLUGIN.format(sign=1))
    positive, _ = compute_class_sums("backbone=scaled")
    assert compute_class_sums("backbone=timm")[1] == 300
    assert compute_class_sums("backbone=scaled", "run_dir=repeated")[1] == 0
    torch.testing.assert_close(compute_class_sums("backbone=scaled", "backbone.image.factor=-2")[0], -positive)
    Path("plugins/scaled_timm.py").write_text(PLUGIN.format(sign=-1))
    torch.testing.assert_close(compute_class_sums("backbone=scaled")[0], -positive)


@pytest.mark.parametrize("name", ["dinov2", "minilm"])
def test_the_prepare_function_can_be_pickled(small, backbone, name):
    plan = make_plan(compose([*small, *backbone(name), "backbone.train_blocks=1"]))
    model = plan.parts.model(plan.stream.outline, 8000)
    prepare = FeatureCache(Path("cache"), torch.device("cpu"), nullcontext, "", print).attach(model, ())
    [(modality, column)] = plan.stream.test[0].table.columns.items()
    column = Column.of(column.values[:3])
    actual = np.array(pickle.loads(pickle.dumps(prepare))(modality, column))
    shutil.rmtree("cache")
    assert np.array_equal(actual, prepare(modality, column))


def test_two_jobs_fill_one_cache_at_once(small, backbone):
    jobs = [[*small, *backbone("dinov2"), "method=ncm", "cache_dir=cache", f"run_dir={name}"] for name in "ab"]
    children = [multiprocessing.get_context("spawn").Process(target=api.run, args=[job]) for job in jobs]
    for action in ("start", "join"):
        for child in children:
            getattr(child, action)()
    first, second = map(api.load_record, "ab")
    assert first.status == second.status == "finished" and first.matrix == second.matrix
    assert first.cost.encoded_items + second.cost.encoded_items == 300


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("siglip", "method=ewc backbone.train_blocks=1 backbone.lora_rank=0"),
        ("clip", "method=lwf dataset=digit_captions dataset.modalities=null scenario=dil backbone.train_text=true"),
        ("smolvlm", "method=er +method@addon=ewc"),
        ("fusion", "method=er scenario=mdtil backbone.train_blocks=1"),
    ],
)
def test_the_audit_passes_on_pretrained_backbones(backbone, name, overrides):
    found = list(audit(audit_settings([*backbone(name), *overrides.split()], None)))
    assert [verdict.outcome for verdict in found[:7]] == ["passed"] * 7, found
