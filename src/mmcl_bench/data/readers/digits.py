"""scikit-learn's real handwritten digits, with generated tones, hints, questions or captions."""

import numpy as np

from mmcl_bench.data.records import Array, Records, Rows, Shared

SAMPLE_RATE = 8000
_TONE_SAMPLES = 1024
_ROW_HZ = np.array([941, 697, 697, 697, 770, 770, 770, 852, 852, 852])
_COLUMN_HZ = np.array([1336, 1209, 1336, 1477, 1209, 1336, 1477, 1209, 1336, 1477])
_WRONG_KEY, _WRONG_HINT, _NOISE = 0.05, 0.05, 2.0
_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_QUESTIONS = {
    "name": (["what digit is this", "which number is written here"], _WORDS[:10]),
    "parity": (["is this digit odd or even", "what is the parity of this number"], ["even", "odd"] * 5),
    "size": (["is this digit above four", "is the number five or more"], ["no"] * 5 + ["yes"] * 5),
    "successor": (["what digit comes after this", "what is this number plus one"], _WORDS[1:]),
}


def read(split: str) -> Records:
    """Each image with the tone of its telephone key and a hint."""
    images, digits, random = _handwritten(split)
    tones = _tones(_with_slips(digits, _WRONG_KEY, random), random)
    hints = [_hint(digit, random) for digit in _with_slips(digits, _WRONG_HINT, random)]
    return Records({"image": images, "audio": tones, "text": hints}, digits)


def read_questions(split: str) -> Records:
    """Each image with one question of each kind. The kind is the domain."""
    images, digits, random = _handwritten(split)
    rows = [
        (kind, str(random.choice(asked)), [answers[digit]])
        for digit in digits
        for kind, (asked, answers) in _QUESTIONS.items()
    ]
    kinds, questions, answers = zip(*rows, strict=True)
    shared = Shared(images, np.arange(len(images)).repeat(len(_QUESTIONS)))
    return Records({"image": shared, "text": questions}, domains=kinds, answers=answers)


def read_captions(split: str) -> Records:
    """Each image with a caption that gives its digit, its amount of ink and its slant."""
    images, digits, _ = _handwritten(split)
    ink = images.mean((1, 2))
    across = np.arange(8) - 3.5
    slant = ((images[:, :4] @ across).sum(1) - (images[:, 4:] @ across).sum(1)) / images.sum((1, 2))
    weights = np.array(["faint", "plain", "bold"])[np.digitize(ink, [73, 82])]
    leans = np.array(["leaning left", "upright", "leaning right"])[np.digitize(slant, [-0.15, 0.15])]
    captions = [
        f"a {weight} {_WORDS[digit]}, {lean}" for weight, digit, lean in zip(weights, digits, leans, strict=True)
    ]
    return Records({"image": images, "text": captions})


def _handwritten(split: str) -> tuple[Array, Rows, np.random.Generator]:
    """A fifth of each digit's images are for testing. The split and the generator's seed are part of the data set."""
    from sklearn.datasets import load_digits

    data, random = load_digits(), np.random.default_rng(0)
    by_digit = [random.permutation(np.flatnonzero(data.target == digit)) for digit in range(10)]
    held = np.isin(np.arange(len(data.target)), np.concatenate([rows[: round(len(rows) / 5)] for rows in by_digit]))
    chosen = held == (split == "test")
    images = np.round(data.images[chosen] * (255 / 16)).astype(np.uint8)
    return images, data.target[chosen], random.spawn(2)[split == "test"]


def _with_slips(digits: Rows, rate: float, random: np.random.Generator) -> Rows:
    return np.where(random.random(len(digits)) < rate, random.integers(10, size=len(digits)), digits)


def _tones(digits: Rows, random: np.random.Generator) -> Array:
    """The two frequencies of the digit's telephone key, in loud noise."""
    hertz = np.stack([_ROW_HZ[digits], _COLUMN_HZ[digits]])[..., None]
    phase = random.random(hertz.shape)
    tones = np.sin(2 * np.pi * (hertz * np.arange(_TONE_SAMPLES) / SAMPLE_RATE + phase)).sum(axis=0)
    return 0.1 * (tones + _NOISE * random.standard_normal(tones.shape))


def _hint(digit: int, random: np.random.Generator) -> str:
    """Two facts that seldom single the digit out."""
    facts = [
        "odd" if digit % 2 else "even",
        ("small", "middling", "large")[min(digit // 3, 2)],
        "looped" if digit in (0, 6, 8, 9) else "open",
        "prime" if digit in (2, 3, 5, 7) else "not prime",
    ]
    return "the digit is {} and {}".format(*random.choice(facts, 2, replace=False))
