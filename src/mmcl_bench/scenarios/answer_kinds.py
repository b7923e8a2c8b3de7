"""Resolution of `dataset.scorer=auto` from a task's training questions and answers."""

import re
from statistics import fmean

import numpy as np

from mmcl_bench.data.records import Rows
from mmcl_bench.data.table import Table
from mmcl_bench.data.words import split_tokens

_SAMPLE_SIZE = 1000
_MIN_CAPTION_TOKENS = 4
_OPTION_LIST = re.compile(r"(?<![\w.])A[.):]\s*\S.*?(?<!\w)B[.):]\s*\S", re.DOTALL | re.IGNORECASE)
_LETTER_FORMS = (
    re.compile(r"^[(\[]?([A-Za-z])[)\]]?[.:]?$"),  # A, A., (A)
    re.compile(r"^\(?([A-Za-z])(?:\)[.:]?|[.:])\s"),  # A. cat, (A) cat
    re.compile(
        r"(?i:\b(?:answer|option|choice))(?: is)?:?\s+(?:option )?\(?([A-Z](?![\w+/-]| or | and )|[a-z]\)?\.?$)"
    ),
)


def extract_option_letter(answer: str) -> str | None:
    """Return the upper-case letter of the option that `answer` names, or None if it names none."""
    matches = (form.search(answer.strip()) for form in _LETTER_FORMS)
    return next((match[1][0].upper() for match in matches if match), None)


def select_scorer(configured: str, table: Table, rows: Rows) -> str:
    """Return `configured`, or for `auto`: `choice` if questions list options, `rouge_l` for captions, else `exact`."""
    if configured != "auto" or table.answers is None:
        return configured
    rows = rows[:: -(-len(rows) // _SAMPLE_SIZE)]
    answers = table.answers.values[table.answers.index[rows, 0]].tolist()
    questions = [""] * len(rows)
    if column := table.columns.get("text"):
        questions = np.where(column.index[rows] >= 0, column.values[column.index[rows]], "").tolist()
    is_multiple_choice = [
        bool(extract_option_letter(answer) and _OPTION_LIST.search(question))
        for question, answer in zip(questions, answers, strict=True)
    ]
    if fmean(is_multiple_choice) > 0.5:
        return "choice"
    # Captions describe another modality under at most one prompt. Unlike class names, they seldom repeat.
    is_captioning = (
        table.columns.keys() - {"text"}
        and len(set(questions)) == 1
        and len(set(answers)) > len(answers) / 2
        and fmean(len(split_tokens(answer)) for answer in answers) >= _MIN_CAPTION_TOKENS
    )
    return "rouge_l" if is_captioning else "exact"
