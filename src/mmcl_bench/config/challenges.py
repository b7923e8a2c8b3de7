"""Settings for the challenges of multimodal continual learning. Each has a default, since older records lack it."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator


def _as_mapping(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given or []
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        names = dict.fromkeys(names)
    if not isinstance(names, dict) or not all(isinstance(options, dict | None) for options in names.values()):
        raise ValueError("give data sets as [cifar10,pets], or with options as {cifar10:{max_test_per_class:10}}")
    return {name: {"dataset": name} | (options or {}) for name, options in names.items()}


# Data sets beside the stream: a list of names, or a mapping from a name to that data set's options.
AuxiliarySets = Annotated[dict[str, dict[str, Any]], BeforeValidator(_as_mapping)]
Rates = dict[str, float | list[float]]  # by modality: one rate, or one for each task


class Diagnostics(BaseModel):
    """A switch that is None is on where it is cheap."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    modalities: bool | None = None
    gradient_share: bool | None = None
    alignment: bool | None = None
    routing: bool | None = None
    probes: AuxiliarySets = {}


class Missing(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    train: Rates = {}
    test: Rates = {}

    @field_validator("train", "test", mode="before")
    @classmethod
    def _without_zeros(cls, given: Any) -> Any:
        """A rate of 0 is no setting at all, so that it names the same run."""
        if not isinstance(given, dict | None):
            raise ValueError("name the modality, as in missing.train.audio=0.5")
        kept = {}
        for modality, value in (given or {}).items():
            rates = value if isinstance(value, list) else [0 if value is None else value]
            if not all(type(rate) in (int, float) and 0 <= rate <= 1 for rate in rates):
                raise ValueError(f"{modality}={value!r} is not a rate from 0 to 1, or a list of one for each task")
            if any(rates):
                kept[modality] = value
        return kept
