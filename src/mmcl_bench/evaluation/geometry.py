"""Spatial disorder (Ni et al., 2023, arXiv:2305.07437) and the modality gap (Liang et al., 2022), on unit vectors."""

import torch
from torch import Tensor

_ALIKE_DEGREES = 1e-3


def drift(start: Tensor, now: Tensor) -> dict[str, float]:
    """In degrees: how far a sample's vector has turned, and how much the angle between two samples has changed."""
    before, after = _degrees(torch.pdist(start)), _degrees(torch.pdist(now))
    changes = (after - before)[before > _ALIKE_DEGREES].abs()  # two copies of one item say nothing
    measures = {"rotation": compute_rotations(start, now), "angle_change": changes}
    return {name: float(angles.mean()) for name, angles in measures.items() if len(angles)}


def compute_rotations(before: Tensor, after: Tensor) -> Tensor:
    """Return the angle in degrees between each row of `before` and the same row of `after`."""
    return _degrees((after - before).norm(dim=1))


def pairing(images: Tensor, texts: Tensor, text_ids: Tensor) -> dict[str, float]:
    """Row i of each is a pair. Pairs with one text id have the same text, so either is a right match."""
    cosines = images @ texts.T
    hits = text_ids[torch.stack([cosines.argmax(1), cosines.argmax(0)])] == text_ids
    return {
        "paired_cosine": float(cosines.diagonal().mean()),
        "modality_gap": float((images.mean(0) - texts.mean(0)).norm()),
        "recall_at_1": float(hits.double().mean()),
    }


def _degrees(chords: Tensor) -> Tensor:
    """From the distance between unit vectors, which unlike their cosine stays exact at small angles."""
    return (2 * (chords / 2).clamp(max=1).asin()).rad2deg()
