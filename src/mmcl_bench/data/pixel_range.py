"""Conversion of 16-bit, 32-bit and floating-point pixels to 8 bits."""

import zlib
from math import ceil, floor, log2
from typing import NamedTuple

import numpy as np

from mmcl_bench.data.records import Array

PixelRange = tuple[float, float]  # the values shown as black and as white

_INTEGER_RANGE, _FLOAT_RANGE = (0.0, 65536.0), (0.0, 1.0)


class PixelStatistics(NamedTuple):
    """Of one image's original pixels. `Column.measurements` has these as columns, with NaN rows for 8-bit images."""

    minimum: float
    maximum: float
    median: float
    is_float: float
    checksum: float  # distinguishes images that the conversion makes equal


def measure_pixels(pixels: Array) -> PixelStatistics:
    if not np.isfinite(pixels).all():
        raise ValueError("it holds NaN or infinite pixels")
    median = np.median(pixels[::4, ::4])
    return PixelStatistics(pixels.min(), pixels.max(), median, pixels.dtype.kind == "f", zlib.crc32(pixels.tobytes()))


def convert_to_uint8(pixels: Array, pixel_range: PixelRange | None) -> Array:
    """Map `pixel_range` linearly to 0..255 and clip. The default is 16 bits for integers, and 0 to 1 for floats."""
    is_float = pixels.dtype.kind == "f"
    low, high = pixel_range or (_FLOAT_RANGE if is_float else _INTEGER_RANGE)
    fractions = (pixels.astype(np.float32) - low) / (high - low)
    return (np.round(fractions * 255) if is_float else fractions * 256).clip(0, 255).astype(np.uint8)


def infer_pixel_range(statistics: Array) -> PixelRange | None:
    """Return the range for images with these (N, 5) statistics, or None if the default suits them."""
    is_float = statistics[:, 3] > 0
    defaults = ((statistics[is_float], _FLOAT_RANGE), (statistics[~is_float], _INTEGER_RANGE))
    if all(_round_range(rows) == default for rows, default in defaults if len(rows)):
        return None
    return _round_range(statistics)


def count_clipped_images(statistics: Array, pixel_range: PixelRange | None) -> tuple[int, int]:
    """Return how many images have any pixel outside `pixel_range`, and how many have most of them outside."""
    minimum, maximum, median, is_float, _ = statistics.T
    low, high = pixel_range or np.where(is_float[:, None] > 0, _FLOAT_RANGE, _INTEGER_RANGE).T
    return int(((minimum < low) | (maximum > high)).sum()), int(((median < low) | (median > high)).sum())


def _round_range(statistics: Array) -> PixelRange:
    """Return 0 to a power of 4, as for 8, 10, 12, 14 or 16 bits; or a window, for signed or offset values."""
    low, high, has_floats = statistics[:, 0].min(), statistics[:, 1].max(), statistics[:, 3].any()
    top = 4.0 ** ceil(log2(high) / 2) if high > 0 else 1.0
    if low >= 0 and high <= 256 and not has_floats:
        return 0.0, 256.0
    if low >= 0 and (high - low >= top / 16 or high == low):
        return 0.0, top
    step = 2.0 ** ceil(log2((high - low or abs(low)) / 8))
    return (floor(low / step) - 1) * step, (ceil(high / step) + 1) * step
