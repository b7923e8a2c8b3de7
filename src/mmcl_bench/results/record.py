"""results.json: the record of one run."""

from collections.abc import Sized
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError, model_validator

from mmcl_bench.errors import UserError, describe_invalid
from mmcl_bench.files import write_atomically
from mmcl_bench.results.metrics import Metrics, compute_metrics
from mmcl_bench.results.migrations import migrate_record

RECORD_NAME = "results.json"
DIAGNOSTICS_PHASE = "diagnostics"  # in `cost.seconds`
CACHE_PHASE = "feature_cache"  # in `cost.seconds`; shared by all runs, so no part of a run's time

Status = Literal["running", "interrupted", "failed", "finished"]
Share = Annotated[float, Field(ge=0, le=1)]
Score = Share | None
Rates = dict[str, dict[str, Share]]  # by split and modality: the share of samples without it, if there are any
Measures = dict[str, FiniteFloat | None]


class TaskRecord(BaseModel):
    name: str
    classes: list[str]
    modalities: list[str]
    objective: str
    train_size: int
    test_size: PositiveInt
    untested_classes: list[str] = []  # classes of the task that have no evaluation row
    overlap_size: int = 0  # evaluation rows whose inputs also occur in the training split
    scorer: str | None = None  # of generated answers


class Cost(BaseModel):
    seconds: dict[str, float] = {}  # by phase
    steps: int = 0
    graph_steps: int = 0  # of `steps`, those replayed from a CUDA graph
    flops: int = 0
    peak_memory_bytes: int = 0
    peak_device_memory_bytes: int | None = None
    trainable_parameters: int = 0
    total_parameters: int = 0
    kept_bytes: int = 0
    encoded_items: int = 0  # put through a frozen encoder because the feature cache lacked them
    auxiliary_bytes: int = 0  # of the decoded data that the method declares beside the stream


class GradientShare(BaseModel):
    step: int  # in the whole run
    task: int  # from 1
    shares: dict[str, Share]  # by modality


class Findings(BaseModel):
    """What the diagnostics found. The first three start with an entry for the untrained model."""

    modalities: dict[str, list[list[Score]]] = {}  # a matrix for each modality, with the others absent
    alignment: list[Measures] = []
    probes: dict[str, list[Score]] = {}
    routing: list[list[Score]] = []  # after each task: the share of each learned task's samples that are sent to it
    gradient_share: list[GradientShare] = []
    missing: list[Rates] = []  # for each task
    metrics: Measures = {}  # all of it as single numbers, after the last finished task


class Provenance(BaseModel):
    code: list[str]  # digest of the package's and plug-ins' source; one more for each version that resumed the run
    packages: dict[str, str] = {}
    weights: dict[str, str] = {}
    data: str
    auxiliary: dict[str, str] = {}  # the fingerprint of each declared data set and each probe
    device: str = ""
    precision: str = ""  # `trainer.precision`, with `auto` resolved
    threads: int = 0
    processes: int = 1
    user_files: dict[str, str] = {}  # the digest of each source file of the user's that the run used
    explicit_keys: list[str] = []  # config keys that the command line or the user's YAML files set
    initial_format: int = 2  # the `format_version` of the release that started the run


class Record(BaseModel):
    format_version: Literal[2] = 2
    id: str  # also the W&B run's id
    status: Status = "running"
    error: str | None = None
    config: dict[str, Any]
    tasks: list[TaskRecord]
    baseline: list[Score] = []
    matrix: list[list[Score]] = []
    directions: dict[str, list[list[Score]]] = {}  # retrieval's two recalls; each starts with the baseline's row
    caption_scores: dict[str, list[list[FiniteFloat | None]]] = {}  # `bleu_4` and `cider`, laid out like `directions`
    scores_without_overlap: list[list[Score]] = []  # the baseline and the matrix without each task's overlapping rows
    metrics: Metrics = compute_metrics([])
    metrics_by_task: list[Metrics] = []
    metrics_without_overlap: Metrics | None = None  # None if no task has an `overlap_size`
    collapsed_tasks: list[int] = []  # 1-based tasks after which training had collapsed to chance
    notes: list[str] = []  # caveats to show wherever the score is shown
    diagnostics: Findings = Findings()
    weights_sha256: str | None = None
    cost: Cost = Cost()
    provenance: Provenance

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        return migrate_record(stored)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        rows, tasks = len(self.matrix), len(self.tasks)
        if any(len(row) != tasks for row in self.matrix) or rows > tasks:
            raise ValueError("the matrix does not match the tasks")
        if self.status == "finished" and rows < tasks:
            raise ValueError("the run is marked finished but its matrix is incomplete")
        found = self.diagnostics
        series: list[Sized] = [*found.modalities.values(), *found.probes.values(), *filter(None, [found.alignment])]
        uneven = any(len(row) != tasks for matrix in found.modalities.values() for row in matrix)
        uneven |= len(found.missing) not in (0, tasks)
        if uneven or (self.status == "finished" and any(len(entries) != tasks + 1 for entries in series)):
            raise ValueError("the diagnostics do not match the tasks")
        return self

    @property
    def run_dir(self) -> Path:
        """Where the run was written."""
        return Path(self.config["run_dir"])

    def add_row(self, row: list[Score], weights_sha256: str) -> None:
        self.matrix.append(row)
        self.metrics = compute_metrics(self.matrix, self.baseline, [task.test_size for task in self.tasks])
        self.metrics_by_task.append(self.metrics)
        self.weights_sha256 = weights_sha256

    def add_row_without_overlap(self, row: list[Score]) -> None:
        """Append to `scores_without_overlap`, the baseline first, and update `metrics_without_overlap`."""
        self.scores_without_overlap.append(row)
        baseline, *matrix = self.scores_without_overlap
        # A task with no row left has null cells, so its weight is never used.
        test_sizes = [max(task.test_size - task.overlap_size, 1) for task in self.tasks]
        self.metrics_without_overlap = compute_metrics(matrix, baseline, test_sizes)

    def save(self, run_dir: Path) -> None:
        write_atomically(run_dir / RECORD_NAME, self.model_dump_json(indent=1).encode())


def load_record(run_dir: str | Path) -> Record:
    """The record in a run's folder."""
    path = Path(run_dir) / RECORD_NAME
    try:
        return Record.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Give the folder of a run.") from error
    except ValidationError as error:
        raise UserError(f"{path} is damaged or from a later release ({describe_invalid(error)}).") from error
