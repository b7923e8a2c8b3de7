"""The resolved configuration of one run, with every value checked."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mmcl_bench.config.challenges import Diagnostics, Missing

Component = dict[str, Any]  # `name`, `_target_` and the target's own options
Folder = Annotated[
    Path,
    BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value),  # YAML reads 2024 as a number
    AfterValidator(lambda path: path.expanduser().absolute()),
]
Scorer = Literal["auto", "exact", "vqa", "choice", "number", "rouge_l", "token_f1", "anls", "iou"]
Fraction = Annotated[float, Field(gt=0, lt=1)]


def _hub_id(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)+", name):
        raise ValueError("give OWNER/NAME, or OWNER/NAME/SUBSET")
    return name


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Source(_Section):
    """Where a data set's files may be: under `data_root`, else on the Hub or in a zip file at a URL."""

    folders: list[str]
    hub: str | None = None
    url: str | None = None
    revision: str | None = None  # of `hub`: a commit, tag or branch


class Decoding(_Section):
    """The shape that files are decoded to."""

    image_size: PositiveInt
    image_channels: Literal[1, 3]
    image_range: tuple[FiniteFloat, FiniteFloat] | None = None  # black and white level of 16-bit and float images
    sample_rate: PositiveInt
    audio_seconds: PositiveFloat

    @model_validator(mode="after")
    def _check_image_range(self) -> Self:
        if self.image_range and self.image_range[0] >= self.image_range[1]:
            raise ValueError("image_range must be [low, high] with low < high")
        return self


class DatasetSettings(Decoding):
    """Keys beyond these are the reader's own options."""

    model_config = ConfigDict(extra="allow")

    name: str
    path: Folder | None
    hub: Annotated[str, AfterValidator(_hub_id)] | None = None
    revision: str | None = None  # of the Hub repository: a commit, tag or branch
    sources: dict[str, Source]
    modalities: Annotated[list[str], Field(min_length=1)] | None
    max_per_class: PositiveInt | None
    max_test_per_class: PositiveInt | None
    test_fraction: Fraction
    split_seed: NonNegativeInt
    keep_classes: list[str] | None
    objective: Literal["classify", "retrieve", "generate", "auto"]
    scorer: Scorer = "auto"
    template: Annotated[str, Field(pattern=r"\{\}")]
    class_phrases: dict[str, str]
    question: str
    parts: dict[str, "DatasetSettings"] | None

    @property
    def each(self) -> list["DatasetSettings"]:
        """The parts of a stream, or this one data set."""
        return list(self.parts.values()) if self.parts else [self]

    @property
    def reader(self) -> Component:
        return dict(self.model_extra or {})

    @property
    def decoding(self) -> Decoding:
        return Decoding(**{key: getattr(self, key) for key in Decoding.model_fields})


class TrainSettings(_Section):
    epochs: PositiveInt | None
    steps: PositiveInt | None
    batch_size: PositiveInt
    schedule: Literal["constant", "cosine"]
    reset_optimizer: bool
    candidates: Literal["seen", "task", "all"]
    augment: list[Literal["crop", "flip", "jitter", "time_mask"]]
    workers: NonNegativeInt
    compile: Literal["default", "reduce-overhead"] | None = None
    min_steps: PositiveInt | None = None
    cuda_graph: bool = False

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if (self.epochs is None) == (self.steps is None):
            raise ValueError("set either train.epochs or train.steps")
        return self


class EvalSettings(_Section):
    batch_size: PositiveInt
    split: Literal["test", "validation"]
    validation_fraction: Fraction
    candidates: Literal["seen", "all"]


class CheckpointSettings(_Section):
    every_seconds: Annotated[float, Field(ge=0)]


class Settings(_Section):
    seed: NonNegativeInt
    experiment: str | None
    dataset: DatasetSettings
    scenario: Component
    backbone: Component
    method: Component
    addon: Component | None = None
    optimizer: Component
    train: TrainSettings
    eval: EvalSettings
    missing: Missing = Field(default_factory=Missing)
    diagnostics: Diagnostics = Field(default_factory=Diagnostics)
    trainer: dict[str, Any]
    threads: PositiveInt | None
    logger: dict[str, Any]  # one logger's node, or several nodes by config name; read it through `loggers`
    log_every: PositiveInt
    checkpoint: CheckpointSettings
    extra: dict[str, Any] = {}  # the user's own keys
    dry_run: bool = False
    run_dir: Folder | None
    output_root: Folder
    data_root: Folder
    cache_dir: Folder
    plugin_dirs: list[Folder] = []
    overrides: list[str] = []  # as typed on the command line, for this job
    tuning: dict[str, Any] | None = None

    @property
    def objectives(self) -> set[str]:
        """Those that are known. One that is `auto` follows from the data, once that is read."""
        return {dataset.objective for dataset in self.dataset.each if dataset.objective != "auto"}

    @property
    def methods(self) -> dict[str, Component]:
        return {"method": self.method} | ({"addon": self.addon} if self.addon else {})

    @property
    def loggers(self) -> dict[str, dict[str, Any]]:
        """Each logger's node by its key: `logger`, or `logger.wandb` and `logger.csv` under `logger=[wandb,csv]`."""
        if all(isinstance(node, dict) for node in self.logger.values()):
            return {f"logger.{name}": node for name, node in self.logger.items()}
        return {"logger": self.logger}

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
