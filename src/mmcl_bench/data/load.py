"""From a data set's settings to its training and evaluation tables."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mmcl_bench.config.components import factory
from mmcl_bench.config.settings import DatasetSettings, Settings
from mmcl_bench.data.agreement import doubtful_names, like_training
from mmcl_bench.data.decoded import DecodedSplits
from mmcl_bench.data.duplicates import DuplicateFinder
from mmcl_bench.data.locate import locate
from mmcl_bench.data.records import NO_CLASS
from mmcl_bench.data.splits import hold_out
from mmcl_bench.data.table import Column, Table
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest


@dataclass(frozen=True)
class Dataset:
    settings: DatasetSettings
    train: Table
    test: Table  # the validation rows, under eval.split=validation
    fingerprint: str  # of the decoded content and the rule that cuts it, so it is the same in any folder or layout
    notes: Sequence[str] = ()  # what the user should know about how it was read

    @property
    def prompts(self) -> list[str]:
        """A sentence for each class, for models that classify by name."""
        return [self.settings.template.replace("{}", _phrase(name, self.settings)) for name in self.train.class_names]


def load_datasets(settings: Settings, objectives: Sequence[str] = ()) -> list[Dataset]:
    """The run's data set, or each part of a stream. Where data suits several objectives, these are preferred."""
    return [load_dataset(dataset, settings, objectives) for dataset in settings.dataset.each]


def load_dataset(dataset: DatasetSettings, settings: Settings, objectives: Sequence[str] = ()) -> Dataset:
    sources = locate(dataset, settings.data_root, settings.cache_dir)
    reader = partial(factory(dataset.reader, "dataset"), **sources)
    # With dataset.path=. these lie among the data.
    run_folders = [settings.output_root, settings.cache_dir, *filter(None, [settings.run_dir])]
    if "run_folders" in inspect.signature(reader.func).parameters:
        reader = partial(reader, run_folders=run_folders)
    try:
        inspect.signature(reader).bind("train")
    except (TypeError, ValueError) as error:
        if not sources and "'path'" in str(error):
            raise UserError(f"{dataset.name} needs its files. Set dataset.path.") from error
        advice = "It takes no dataset.path." if sources else "Set dataset.path, or add the option to its YAML file."
        raise UserError(f"Cannot call the reader of {dataset.name}: {error}. {advice}") from error
    splits = DecodedSplits(dataset, reader, settings.cache_dir, run_folders)

    first = splits.read("train")
    train, notes, gaps = first.table, [*first.findings.notes], first.findings.gap_places
    if first.findings.users_own:
        notes += doubtful_names(train)
    is_built_in = not (first.findings.users_own or splits.read_every_time)
    # The same question about another image is another sample.
    duplicates = DuplicateFinder(
        {"image", "audio", *first.findings.file_modalities}, compares_texts=not is_built_in and train.answers is None
    )
    adjustments: list[str] = []

    def cut(table: Table, fraction: float, seed: int, purpose: str) -> tuple[Table, Table]:
        result = hold_out(table, duplicates.find_groups(table), fraction, seed, purpose)
        adjustments.extend(f"{purpose} {name}" for name in result.adjustments)
        if "duplicates" in result.adjustments:
            notes.append("Some samples have equal inputs. Each set of them is on one side of the cut.")
        return result.train, result.held_out

    if not first.has_test:
        train, test = cut(train, dataset.test_fraction, dataset.split_seed, "test")
        notes.append(f"A test split of {len(test):,} samples was cut, by dataset.test_fraction and dataset.split_seed.")
    if settings.eval.split == "validation":
        train, test = cut(train, settings.eval.validation_fraction, settings.seed, "validation")
    elif first.has_test:
        second = splits.read("test")
        test, gaps = like_training(train, second, dataset.modalities), second.findings.gap_places | gaps
        notes += second.findings.notes
        if not is_built_in:  # a published split is scored as published
            test, overlap_notes = duplicates.mark_overlap(train, test)
            notes += overlap_notes
    if dataset.objective == "auto":
        dataset = dataset.model_copy(update={"objective": _objective_of(train, objectives)})
    if dataset.objective == "retrieve" and (lacking := min(gaps.keys() & {"image", "text"}, default=None)):
        raise UserError(
            f"{gaps[lacking]} has no {lacking}, and retrieval needs both sides of every pair. Fill it in or remove the "
            "row; to classify instead, set dataset.columns.label."
        )
    if dataset.objective == "generate" and train.answers is None and train.class_names:
        train, test = (_as_questions(table, dataset, first.findings.users_own) for table in (train, test))
    train, test = _for_objective(train, dataset), _for_objective(test, dataset)
    return Dataset(dataset, train, test, digest(splits.fingerprints + adjustments), list(dict.fromkeys(notes)))


def _objective_of(table: Table, preferred: Sequence[str]) -> str:
    possible = ["classify", "generate"] if table.class_names else ["generate"] if table.answers else ["retrieve"]
    return next((objective for objective in preferred if objective in possible), possible[0])


def _for_objective(table: Table, dataset: DatasetSettings) -> Table:
    """The chosen modalities, and the targets that the objective needs."""
    modalities = dataset.modalities or list(table.columns)
    if unknown := [name for name in modalities if name not in table.columns]:
        raise UserError(f"dataset.modalities names {unknown[0]!r}, but the data has: {', '.join(table.columns)}.")
    columns = {name: column for name, column in table.columns.items() if name in modalities}
    paired = all(name in columns and (columns[name].index >= 0).all() for name in ("image", "text"))
    needed, present = {
        "classify": ("class labels", bool(table.class_names)),
        "generate": ("answers", table.answers is not None),
        "retrieve": ("an image and a text in every row", paired),
    }[dataset.objective]
    if not present:
        raise UserError(
            f"dataset.objective={dataset.objective} needs {needed}, which {dataset.name} lacks as it is set up."
        )
    if dataset.objective == "classify":
        return replace(table, columns=columns, answers=None)
    return replace(table, columns=columns, labels=np.full(len(table), NO_CLASS), class_names=[])


def _as_questions(table: Table, dataset: DatasetSettings, keeps_text: bool) -> Table:
    """A row's class is its answer. The question is the same for all, unless they keep a text of their own."""
    question = Column(np.array([dataset.question]), np.zeros(len(table), np.int64), digest(dataset.question))
    question = table.columns.get("text", question) if keeps_text else question
    answers = Column(np.array([_phrase(name, dataset) for name in table.class_names]), table.labels[:, None])
    return replace(table, columns=table.columns | {"text": question}, answers=answers)


def _phrase(name: str, dataset: DatasetSettings) -> str:
    return dataset.class_phrases.get(name, name.replace("_", " "))
