"""Visual question answering: DAQUAR and VQA v2. The kind of question is the domain."""

import re
from pathlib import Path
from typing import Any

from mmcl_bench.data.names import tidy
from mmcl_bench.data.readers.json_tables import parse_json_values
from mmcl_bench.data.readers.labels import normalize_keyword
from mmcl_bench.data.readers.layout import find_files, report_parse_errors, require_files
from mmcl_bench.data.readers.table_formats import read_required_columns
from mmcl_bench.data.readers.text_files import read_text_file
from mmcl_bench.data.records import Items, Records
from mmcl_bench.errors import UserError

# The first pattern that matches gives the kind.
_DAQUAR_KINDS = {
    "count": r"\bhow many\b",
    "colour": r"\bcolou?rs? (of|is|are)\b|^what colou?r|^what (is|are) (the )?colou?r",
    "position": r"\b(left|right|front|behind|above|below|beneath|under|between|near|next|beside|opposite)\b",
    "object": "",
}
_VQA_KINDS = {
    "count": r"how many|what number",
    "colour": r".*color",
    "place": r"where|what room",
    "reason": r"why",
    "type": r"what (kind|type|brand|sport|animal)",
    "person": r"who|what is the (man|woman|person)",
    "other": "",
}


def read_daquar(split: str, path: Path, encoding: str | None = None) -> Records:
    """Read train.csv or test.csv, with the columns image, question and answer."""
    table = require_files(path, f"{split}.csv")[0]
    (images, questions, answers), notes = read_required_columns(table, ["image", "question", "answer"], encoding)
    kinds = [
        next(kind for kind, pattern in _DAQUAR_KINDS.items() if re.search(pattern, question.lower()))
        for question in questions
    ]
    # An answer may be a set of items, which are sorted.
    items = ([item.strip().replace("_", " ") for item in normalize_keyword(answer).split(",")] for answer in answers)
    return Records(
        {"image": [table.parent / image for image in images], "text": questions},
        domains=kinds,
        answers=[[", ".join(sorted(answer_items))] for answer_items in items],
        notes=notes,
    )


def read_vqa(split: str, path: Path, images: bool, encoding: str | None = None) -> Records:
    """Read the official train2014 files for training and val2014 for testing, or split one pair of files by image."""
    part = "train2014" if split == "train" else "val2014"
    is_official = bool(find_files(path, "*train2014_questions.json*"))
    prefix = f"{part}_" if is_official else ""
    (questions, question_note), (annotations, annotation_note) = (
        _read_json_list(require_files(path, f"*{prefix}{key}.json*")[0], key, encoding)
        for key in ("questions", "annotations")
    )
    with report_parse_errors(path):
        texts = {_parse_id(row["question_id"]): tidy(row.get("question") or "") for row in questions}
        rows = [row for row in annotations if is_official or (_parse_id(row["image_id"]) % 5 == 0) == (split == "test")]
        question_ids, image_ids = ([_parse_id(row[key]) for row in rows] for key in ("question_id", "image_id"))
        if missing := [question_id for question_id in question_ids if not texts.get(question_id)]:
            raise UserError(f"{path} has answers to the question {missing[0]}, but not its text. Download it again.")
        inputs: dict[str, Items] = {"text": [texts[question_id] for question_id in question_ids]}
        kinds = [_get_vqa_kind(row) for row in rows]
        answers = [[tidy(str(given["answer"])) for given in row["answers"]] for row in rows]
    if images:
        files = {int(file.stem[-12:]): file for file in find_files(path, f"COCO_{prefix}*.jpg")}
        if missing := [image_id for image_id in image_ids if image_id not in files]:
            raise UserError(
                f"{path} lacks the image {missing[0]}. Unpack COCO's {part}.zip there, or set dataset.images=false to "
                "answer from the questions alone."
            )
        inputs = {"image": [files[image_id] for image_id in image_ids], **inputs}
    return Records(inputs, domains=kinds, answers=answers, notes=[question_note, annotation_note])


def _parse_id(value: float | str) -> int:
    return int(float(value))  # other tools export identifiers as "42" or 42.0


def _get_vqa_kind(annotation: dict[str, Any]) -> str:
    answer_type, question_type = (normalize_keyword(tidy(annotation[key])) for key in ("answer_type", "question_type"))
    if answer_type == "yes/no":
        return "yes or no"
    return next(kind for kind, pattern in _VQA_KINDS.items() if re.match(pattern, question_type))


def _read_json_list(path: Path, key: str, encoding: str | None) -> tuple[list[dict[str, Any]], str]:
    """Return the list under `key` in the JSON object at `path`, and a note on the file's encoding."""
    file = read_text_file(path, encoding)
    with report_parse_errors(path):
        [(_, document)] = parse_json_values(file)
        return document[key], file.encoding_note
