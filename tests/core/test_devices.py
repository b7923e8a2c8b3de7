"""What can be checked of the GPU path without a GPU."""

import pytest
import torch
from built_in import CLASSES, TRAINED, briefly
from pytorch_lightning.plugins import MixedPrecision
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.methods.base import Step
from mmcl_bench.methods.regularization.si import SI
from mmcl_bench.methods.replay.cf_il import CFIL
from mmcl_bench.methods.replay.dgm import DGM
from mmcl_bench.methods.replay.dgr import DGR
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.training import run as running
from mmcl_bench.training.plan import make_plan

META = torch.device("meta")


class OneDeviceOnly(TorchDispatchMode):
    """CUDA's rule, which the meta device does not enforce for every operation; and no copy that would wait."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {x.device for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.ndim}
        assert len(devices) <= 1 or func is torch.ops.aten.copy_.default, f"{func} mixes devices"
        if func is torch.ops.aten._to_copy.default and args[0].is_cpu and kwargs.get("device") == META:
            assert kwargs.get("non_blocking"), "a blocking copy to the device"
        return func(*args, **(kwargs or {}))


def setting_for(method):
    if method in ("dgr", "dgm"):  # they would also generate which modalities are present, and an encoder reads that
        return ["dataset.modalities=[image]"]
    return ["scenario=til"] if CLASSES[method].needs.task_id else []


@pytest.mark.parametrize(
    "overrides",
    [
        *(" ".join([*briefly(method), *setting_for(method)]) for method in TRAINED),
        "method=er method.selection=reservoir method.mixing=weighted scenario=dil scenario.shift=rotate",
        "method=er method.mixing=union scenario=dil scenario.shift=permute backbone.fusion=gated",
        "method=lwf scenario=til backbone.fusion=attention",
    ],
)
def test_a_step_stays_on_the_device_and_never_waits_for_it(run, small, overrides):
    """Meta tensors hold no values, so reading one on the host fails too."""
    overrides = [*overrides.split(), "backbone=cnn", "train.augment=[crop,flip,jitter,time_mask]", "train.epochs=1"]
    learner = api.load_model(run(*overrides).run_dir)._learner
    [method] = learner.methods
    if isinstance(method, SI | CFIL):  # their steps need what they drop when a task ends
        method.start_task(None)
    learner.to(META).train().context.device = META
    stream = make_plan(compose([*small, *overrides])).stream
    parameters = [parameter for parameter in learner.parameters() if parameter.requires_grad]

    def gradients(loss):
        return dict(zip(parameters, torch.autograd.grad(loss, parameters, materialize_grads=True), strict=True))

    prepare = Prepare(lambda name, column: learner.model.prepare(name, column.values))
    samples = Feed(stream, stream.train, prepare, META).lend([2])
    with OneDeviceOnly():
        batch = method.training_samples(samples).take(torch.arange(0, 72, 2))
        learner._step = step = Step(0, 1, True, batch, batch, gradients, forward=learner._output)
        phases = method.phases(samples) if isinstance(method, DGR | DGM) else []
        for loss in (learner._objective_loss, *(update.loss for phase in phases for update in phase.updates)):
            loss(step).backward()
        method.adjust_gradients(step)
        method.after_step(step)
        if not method.needs.task_id:  # else it reads which tasks the batch has
            assert method.eval().predict(batch.unlabelled(True)).device == META
        fisher = api.fisher_diagonal(learner.model.eval(), learner.objective, samples, "sampled", 40)
    assert {tensor.device for tensor in (*fisher.values(), *(p.grad for p in parameters if p.grad is not None))} == {
        META
    }


@pytest.mark.parametrize("method", TRAINED)
def test_bfloat16_trains_to_a_similar_score(run, method):
    overrides = [*briefly(method), "scenario=til", "trainer.accelerator=cpu", "train.epochs=4"]
    if method == "dgm":  # its classifier is a GAN's critic, which learns next to nothing in so few steps
        overrides += ["method.generator_steps=100", "scenario.limit=1"]
    if method == "dgr":  # an untrained generator replays noise, which leaves the old tasks' scores to rounding
        overrides += ["method.generator_steps=100", "method.hidden=[32]"]
    full, mixed = run(*overrides), run(*overrides, "trainer.precision=bf16-mixed")
    assert mixed.weights_sha256 != full.weights_sha256
    assert mixed.metrics["average_accuracy"] == pytest.approx(full.metrics["average_accuracy"], abs=0.06)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_loss_scaling_does_not_reach_the_hooks(run, monkeypatch, optimizer):
    """Scaling by a power of two is exact in float32, so any difference is a gradient that was left scaled."""
    overrides = [
        "method=agem",
        "+method@addon=ewc",
        "addon.strength=10",
        f"optimizer={optimizer}",
        "trainer.gradient_clip_val=1",
        "trainer.accelerator=cpu",
    ]
    plain = run(*overrides, "run_dir=plain")

    class ScaledOnly(MixedPrecision):
        def autocast_context_manager(self):
            return torch.autocast("cpu", enabled=False)

    class ScaledHardware(running.Hardware):
        def __init__(self, arguments):
            super().__init__(arguments)
            self.precision = ScaledOnly("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=1024))

    monkeypatch.setattr(running, "Hardware", ScaledHardware)
    scaled = run(*overrides, "run_dir=scaled")
    assert scaled.weights_sha256 == plain.weights_sha256
    assert torch.load(next(scaled.run_dir.glob("checkpoints/*.pt")))["precision"]["_growth_tracker"] == 32
