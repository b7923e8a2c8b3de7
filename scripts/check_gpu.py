"""Check every method on a GPU. Exits 1 if any check fails.

usage: python scripts/check_gpu.py [--accelerator gpu] [--methods ewc er] [--jobs 8] [overrides]

For each method: its weights agree with the CPU's; steps replayed from CUDA graphs equal eager ones bit for bit; mixed
precision scores like float32; the audit passes. Then a run is killed and resumed. Methods for pretrained models get
tiny models with random weights.
"""

import argparse
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import torch
from tiny_models import get_backbone_overrides, save_tiny_models

from mmcl_bench import api
from mmcl_bench.audit.setup import audit_settings, short_stages
from mmcl_bench.audit.verdicts import audit
from mmcl_bench.config.choices import choices
from mmcl_bench.config.compose import compose

MAX_RELATIVE_DISTANCE, MAX_SCORE_DIFFERENCE = 1e-3, 0.05
# Few steps of plain SGD, so that rounding does not grow into different runs.
AGREEMENT = ["optimizer=sgd", "optimizer.lr=0.01", "train.steps=6"]
# Two passes with a short last batch and a changing rate; dropout and momentum are added for models from scratch.
REPLAY = ["train.epochs=2", "train.batch_size=12", "train.schedule=cosine", "dataset.max_per_class=50"]
FROM_SCRATCH = ["backbone=cnn", "train.augment=[crop,time_mask]"]
RETRIEVAL = ["dataset=digit_captions", "scenario=dil"]
SIX_DIGITS = ["dataset.keep_classes=[0,1,2,3,4,5]", "scenario.tasks=3"]
TINY_BACKBONES = {
    **dict.fromkeys(["l2p", "dualprompt", "coda_prompt", "s_prompts", "ranpac", "adapters", "o_lora"], "vit"),
    **dict.fromkeys(["zscl", "moe_adapters", "rail"], "siglip"),
    "missing_prompts": "fusion",
}
OPTIONS = {
    "mod_x": RETRIEVAL,
    "zscl": [*SIX_DIGITS, "++method.reference={digits:{keep_classes:[8,9],max_per_class:12}}"],
    "ranpac": ["method.width=64"],
    "rail": ["method.width=64"],
    "missing_prompts": ["missing.train.audio=0.3"],
    "dgr": ["dataset.modalities=[image]"],
    "dgm": ["dataset.modalities=[image]"],
}
# Their draws come from the device's own generator.
WITHOUT_NOISE = {"moe_adapters": ["method.router_noise=false", "method.dropout=0"], "ogm_ge": ["method.noise=false"]}


class CheckFailed(Exception):
    pass


@dataclass(frozen=True)
class Case:
    method: str
    accelerator: str
    directory: Path
    user_overrides: Sequence[str]

    def get_overrides(self, *overrides: str) -> list[str]:
        tiny = TINY_BACKBONES.get(self.method)
        backbone = get_backbone_overrides(self.directory, tiny) if tiny else []
        scenario = [] if self.method == "mod_x" else ["scenario=til"]
        chosen = [f"method={self.method}", *scenario, *backbone, *OPTIONS.get(self.method, [])]
        return [*chosen, f"trainer.accelerator={self.accelerator}", *overrides, *self.user_overrides]

    def run(self, *overrides: str) -> api.Record:
        run_dir = f"run_dir={mkdtemp(dir=self.directory)}"
        fixed = ["logger=none", "threads=1", "scenario.limit=3", "trainer.deterministic=true"]
        return api.run(self.get_overrides(run_dir, *fixed, *overrides), quiet=True)

    def get_from_scratch_overrides(self, *more: str) -> list[str]:
        return [] if self.method in TINY_BACKBONES else [*FROM_SCRATCH, *more]


def load_weights(record: api.Record) -> torch.Tensor:
    return torch.cat([weights.detach().flatten() for weights in api.load_model(record.run_dir).model.parameters()])


def check_agreement(case: Case) -> str:
    stages = short_stages(compose(case.get_overrides()))
    overrides = [*AGREEMENT, *stages, *case.get_from_scratch_overrides(), *WITHOUT_NOISE.get(case.method, [])]
    cpu, device = (load_weights(each.run(*overrides)) for each in (replace(case, accelerator="cpu"), case))
    distance = float((cpu - device).norm() / cpu.norm())
    if not distance < MAX_RELATIVE_DISTANCE:
        raise CheckFailed(f"{distance:.1e}")
    return f"{distance:.1e}"


def check_replay(case: Case) -> str:
    stages = [f"{override.partition('=')[0]}=12" for override in short_stages(compose(case.get_overrides()))]
    overrides = [*REPLAY, *stages, *case.get_from_scratch_overrides("backbone.image.dropout=0.1")]
    if "memory_size" in compose(case.get_overrides()).method:
        overrides.append("method.memory_size=30")
    replayed = case.run(*overrides, "train.cuda_graph=true")
    if not replayed.cost.graph_steps:
        return "eager"
    eager = case.run(*overrides, "train.cuda_graph=false")
    if (replayed.weights_sha256, replayed.matrix, replayed.cost.flops) != (
        eager.weights_sha256, eager.matrix, eager.cost.flops,
    ):  # fmt: skip
        raise CheckFailed("differs from the eager run")
    return f"equal; {replayed.cost.graph_steps} of {replayed.cost.steps} steps"


def check_precisions(case: Case) -> str:
    records = [case.run(f"trainer.precision={precision}") for precision in ("32-true", "bf16-mixed", "16-mixed")]
    scores = [record.metrics["learning_accuracy"] or 0 for record in records]
    text = " / ".join(f"{100 * score:.1f}" for score in scores)
    if max(abs(score - scores[0]) for score in scores) >= MAX_SCORE_DIFFERENCE:
        raise CheckFailed(text)
    return text


def check_audit(case: Case) -> str:
    verdicts = list(audit(audit_settings(case.get_overrides("scenario.limit=2"), None)))
    if failed := [str(verdict) for verdict in verdicts if verdict.outcome == "failed"]:
        raise CheckFailed(failed[0])
    return f"{sum(verdict.outcome == 'passed' for verdict in verdicts)} passed"


def check_killed_run(case: Case) -> str:
    """Kill a run twice, each time soon after it has written a new checkpoint within a task."""
    overrides = [*FROM_SCRATCH, "backbone.image.dropout=0.1", "train.epochs=40", "scenario.limit=2", "threads=1"]
    overrides += ["optimizer=sgd", "optimizer.lr=0.01", "optimizer.momentum=0.9", "trainer.deterministic=true"]
    overrides += ["train.cuda_graph=true"]
    run_dir = Path(mkdtemp(dir=case.directory))
    arguments = case.get_overrides(*overrides, "logger=none", "checkpoint.every_seconds=0.1", f"run_dir={run_dir}")
    for _ in range(2):
        earlier = set(run_dir.glob("checkpoints/task*.pt"))
        with subprocess.Popen([sys.executable, "-m", "mmcl_bench.cli.run", *arguments], stdout=subprocess.PIPE) as run:
            while len(set(run_dir.glob("checkpoints/task*.pt")) - earlier) < 2:
                if run.poll() is not None:
                    raise CheckFailed(f"the run exited with code {run.returncode} before it was killed")
                time.sleep(0.02)
            run.kill()
    resumed, uninterrupted = api.run(arguments, quiet=True), case.run(*overrides)
    if resumed.weights_sha256 != uninterrupted.weights_sha256:
        raise CheckFailed("differs from the uninterrupted run")
    return f"equal, on {resumed.provenance.device}"


CHECKS = {
    "Distance from the CPU": check_agreement,
    "CUDA graphs": check_replay,
    "Score in float32 / bfloat16 / float16": check_precisions,
    "Audit": check_audit,
}


def run_check(check: Callable[[Case], str], case: Case) -> str:
    try:
        return check(case)
    except (CheckFailed, api.UserError) as error:
        return f"FAILED: {error}"
    except Exception as error:
        traceback.print_exc()
        return f"FAILED: {error!r:.200}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--accelerator", default="gpu")
    parser.add_argument("--methods", nargs="+", default=list(choices("method")))
    parser.add_argument("--jobs", type=int, default=1, help="processes that share the device")
    arguments = parser.parse_args()
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # float32 as the CPU computes it

    with TemporaryDirectory() as directory, ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        if TINY_BACKBONES.keys() & set(arguments.methods):
            save_tiny_models(Path(directory))
        cases = [Case(name, arguments.accelerator, Path(directory), arguments.overrides) for name in arguments.methods]
        work = [(check_killed_run, replace(cases[0], method="derpp"))]
        work += [(check, case) for case in cases for check in CHECKS.values()]
        results = (pool.map if arguments.jobs > 1 else map)(run_check, *zip(*work, strict=True))
        lines = [f"Killed twice and resumed: {next(results)}"]
        print(f"{lines[0]}\n\n| Method | {' | '.join(CHECKS)} |\n|{'---|' * (1 + len(CHECKS))}", flush=True)
        for case in cases:
            lines.append(f"| {case.method} | {' | '.join(next(results) for _ in CHECKS)} |")
            print(lines[-1], flush=True)
    return int(any("FAILED" in line for line in lines))


if __name__ == "__main__":
    sys.exit(main())
