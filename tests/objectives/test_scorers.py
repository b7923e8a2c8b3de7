import json
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from torchmetrics.functional.text import edit_distance

from mmcl_bench import api
from mmcl_bench.config.settings import Scorer
from mmcl_bench.data.table import Column, Table
from mmcl_bench.objectives.captions import compute_caption_scores
from mmcl_bench.objectives.scorers import score_answer
from mmcl_bench.scenarios.answer_kinds import select_scorer

SCORERS = [name for name in get_args(Scorer) if name != "auto"]
CAPTIONS = ["A dog runs on the grass.", "two men are playing a guitar on a stage", "the the the cat"]
REFERENCES = [
    ["a brown dog runs on the green grass", "the dog is running in a field"],
    ["Two men are playing guitars, on a stage", "a band on a stage"],
    ["a cat sleeps on the sofa", "the grey cat is asleep"],
]


@pytest.mark.parametrize(
    ("scorer", "reference", "matching", "different"),
    [
        ("exact", "A", [" a ", "A.", "a. "], ["?", "the", "A..", "(A)"]),
        ("exact", "B+", ["b+"], ["B-", "B"]),
        ("exact", "-5", ["-5."], ["5", "+5", "-5.0"]),
        ("exact", "caf\u00e9", ["CAFE\u0301"], ["cafe"]),
        ("exact", ".", ["."], ["?"]),
        ("vqa", "A", ["a", "A."], ["?", "the"]),
        ("vqa", "2 dogs", ["Two dogs!", "the 2 dogs"], ["2 dog"]),
        ("choice", "A", ["A", "a", "A.", "(A)", "A. cat", "(A) cat", "The answer is A", "Answer: (a)"], ["B", "AB"]),
        ("choice", "A", ["The answer is A."], ["A cat", "The answer is a cat", "The answer is A or B", "A.M."]),
        ("choice", "C. a bird", ["C", "The correct option is C, a bird"], ["a bird", "B. a bird", "The answer is Cat"]),
        ("choice", "yes", ["Yes."], ["Y"]),
        ("number", "1,200", ["1200.0", "1200", "1.2e3", "+1200."], ["1.200", "12,00", "-1200", "1200 km", "9" * 5000]),
        ("number", "0.5", ["1/2", ".50"], ["1/0", "5", "nan", "1e999999999"]),
        ("number", "-3", ["\N{MINUS SIGN}3"], ["3"]),
        ("iou", "[0, 0, 10, 10]", ["(0,0),(10,5.1)", "x1=1 y1=1 x2=10 y2=10"], ["[0, 0, 10, 5]", "[20, 20, 30, 30]"]),
        ("iou", "[0.1, 0.1, 0.5, 0.5]", ["[0.12, 0.1, 0.5, 0.55]"], ["[0.5, 0.5, 0.1, 0.1]", "[0.1, 0.1, 0.5]"]),
        ("rouge_l", "दिन", ["दिन।"], ["दान"]),
    ],
)
def test_matching_and_different_answers(scorer, reference, matching, different):
    scores = {answer: score_answer(scorer, answer, [reference]) for answer in matching + different}
    assert scores == dict.fromkeys(matching, 1) | dict.fromkeys(different, 0)


@pytest.mark.parametrize("scorer", SCORERS)
def test_an_empty_prediction_scores_0_and_a_copy_of_any_reference_scores_1(scorer):
    for reference in ("A", "?", "the", "1/2", "a red light"):
        assert [score_answer(scorer, answer, ["other", reference, ""]) for answer in ("", " ", reference)] == [0, 0, 1]


def test_rouge_l_on_the_example_of_its_paper():
    scores = [
        score_answer("rouge_l", text, ["police killed the gunman"])
        for text in ("police kill the gunman", "the gunman kill police")
    ]
    assert scores == pytest.approx([0.75, 0.5])


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [("rouge_l", [0.857143, 0.823529, 0.444444]), ("token_f1", [0.8, 0.857143, 0.4])],
)
def test_values_of_rouge_score_and_of_torchmetrics_squad(scorer, expected):
    scores = [score_answer(scorer, *sample) for sample in zip(CAPTIONS, REFERENCES, strict=True)]
    assert scores == pytest.approx(expected, abs=1e-6)


def test_values_of_pycocoevalcap():
    assert compute_caption_scores(CAPTIONS, REFERENCES) == pytest.approx({"bleu_4": 0.40247662, "cider": 2.37715547})
    assert compute_caption_scores(["", "", ""], REFERENCES) == {"bleu_4": 0, "cider": 0}


@pytest.mark.parametrize("prediction", ["the coca", "cocacola", "coca cola", "cola", "cat", "coca-cole"])
def test_anls_is_the_thresholded_levenshtein_similarity(prediction):
    similarities = [
        1 - float(edit_distance(prediction, text)) / max(len(prediction), len(text))
        for text in ("coca cola", "coca cola company")
    ]
    expected = max(similarities) if max(similarities) > 0.5 else 0
    assert score_answer("anls", prediction, ["Coca Cola", "Coca Cola Company"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("question", "answers", "has_image", "expected"),
    [
        ("Which animal is {}?\nA. cat\nB. dog", "A B", True, "choice"),
        ("Item {}: (a) cat (b) dog (c) owl", "(c) (a)", False, "choice"),
        ("What grade did student {} get?", "A B", False, "exact"),
        ("Is {} plan A. or plan B. here?", "yes no", False, "exact"),
        ("Describe the image.", "a_photo_of_{}_dogs", True, "rouge_l"),
        (None, "a_photo_of_{}_dogs", True, "rouge_l"),
        ("What is this?", "AM_General_Hummer_SUV_2000 Acura_TL_Type_S_2008", True, "exact"),
        ("What happens in scene {}?", "the_driver_stops_at_light_{}", True, "exact"),
    ],
)
def test_the_automatic_scorer(question, answers, has_image, expected):
    rows, answers = np.arange(12), answers.split()
    columns = {"image": Column.of(np.zeros((12, 1)))} if has_image else {}
    if question:
        columns["text"] = Column.of(np.array([question.format(row) for row in rows]))
    texts = np.array([answers[row % len(answers)].format(row).replace("_", " ") for row in rows])
    table = Table(columns, np.full(12, -1), [], np.full(12, ""), Column(texts, rows[:, None]))
    assert select_scorer("auto", table, rows) == expected


def test_a_run_records_its_scorer_and_keeps_signs_by_default(run_table):
    rows = [{"question": f"grade {k}", "answer": "B+", "split": "train"} for k in range(4)]
    rows += [{"question": "grade 9", "answer": "B-", "split": "test"}]
    overrides = ["scenario=gdil", "train.epochs=30", "optimizer.lr=0.01"]
    default, vqa = run_table(rows, *overrides), run_table(rows, *overrides, "dataset.scorer=vqa")
    assert [(record.tasks[0].scorer, record.matrix) for record in (default, vqa)] == [("exact", [[0]]), ("vqa", [[1]])]
    assert not default.caption_scores


def test_a_caption_task_records_bleu_and_cider(run_table):
    captions = ["one red bus waits here", "two grey cats sleep there"]
    rows = [
        {"question": f"{captions[k % 2][:3]} {k}", "answer": captions[k % 2], "split": "test" if k < 2 else "train"}
        for k in range(10)
    ]
    record = run_table(rows, "scenario=gdil", "train.epochs=60", "optimizer.lr=0.01", "dataset.scorer=rouge_l")
    assert record.matrix == [[1]]
    assert record.caption_scores == {"bleu_4": [[0], [pytest.approx(1)]], "cider": [[0], [pytest.approx(10)]]}


def test_a_format_1_run_keeps_the_vqa_scorer():
    path = shutil.copytree(Path(__file__).parents[1] / "stored_runs/format_1", Path("stored")) / "results.json"
    stored = json.loads(path.read_text())
    stored["config"]["dataset"]["objective"] = stored["tasks"][0]["objective"] = "generate"
    path.write_text(json.dumps(stored))
    record = api.load_record(path.parent)
    assert (record.config["dataset"]["scorer"], [task.scorer for task in record.tasks]) == ("vqa", ["vqa", None])
