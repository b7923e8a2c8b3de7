"""Raw items to arrays of one shape for each modality."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from io import BytesIO
from itertools import chain
from math import gcd
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmcl_bench.config.settings import Decoding
from mmcl_bench.data import limits
from mmcl_bench.data.pixel_range import convert_to_uint8, measure_pixels
from mmcl_bench.data.records import Array, Items, Rows
from mmcl_bench.errors import UserError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_CHUNK_ITEMS, _CHUNK_BYTES = 512, 2**25
_MOST_THREADS = 16
_MOST_PADDED_CHARACTERS, _MAX_PADDING_FACTOR, _ALWAYS_PADDED_CHARACTERS = 2**26, 8, 2**16
_NEAR_WHITE, _MIN_WHITE_FRACTION = 224, 0.9
_LARGE_PHOTO_PIXELS = 2**21
_UNKNOWN_WAV_LENGTH = 0x7FFF0000  # recorders that cannot seek write a length from here up

Report = Callable[[Sequence[float]], None]  # receives the measurements of one item


def decode_column(
    modality: str,
    items: Items,
    rows: Rows,
    decoding: Decoding,
    place: Callable[[int], str] | None = None,
    measurements: dict[int, Sequence[float]] | None = None,
) -> Iterator[Array]:
    """Chunks of the decoded items: uint8 (N, C, H, W) images, float16 waveforms, strings, or float32 features.

    `place` names a row in a message. `measurements` receives, by row, the seconds of each recording that is longer
    than is kept, and the `PixelStatistics` of each image of more than 8 bits.
    """

    def refusal(row: int, error: Exception) -> UserError:
        return unreadable(modality, items[row], place(row) if place else f"row {row}", error)

    if modality == "text":
        texts = [str(items[row]) for row in rows.tolist()]
        if len(longest := max(texts, key=len)) > limits.MAX_TEXT_CHARACTERS:
            raise refusal(rows[texts.index(longest)], ValueError(limits.TEXT_TOO_LONG))
        yield text_array(texts)
        return
    side, channels = decoding.image_size, decoding.image_channels
    ready_shape = (side, side) if channels == 1 else (side, side, 3)
    if (
        modality == "image"
        and isinstance(items, np.ndarray)
        and items.dtype == np.uint8
        and items.shape[1:] == ready_shape
    ):
        for part in np.array_split(rows, -(-len(rows) // _CHUNK_ITEMS)):
            yield items[part].reshape(-1, side, side, channels).transpose(0, 3, 1, 2)
        return
    decoders = {"image": _image, "audio": _audio}
    measured = {} if measurements is None else measurements

    def attempt(row: int, item: Any) -> Array | Exception:
        try:
            if modality not in decoders:
                return _features(item)
            return decoders[modality](item, decoding, lambda numbers: measured.update({row: numbers}))
        except Exception as error:  # each format's parser has errors of its own
            return error

    # A thread for each core and a share for each thread: more of either only queue for the interpreter's lock.
    threads = min(os.cpu_count() or 1, _MOST_THREADS) if modality in decoders else 1
    with ThreadPoolExecutor(threads) as pool:
        start, size, shape = 0, 1, None  # the first item shows how many fit in a chunk
        while chunk := rows[start : start + size].tolist():
            arrays, raw, share = [], [(row, items[row]) for row in chunk], -(-len(chunk) // threads)
            shares = (raw[first : first + share] for first in range(0, len(raw), share))
            results = chain.from_iterable(pool.map(lambda own: [attempt(*entry) for entry in own], shares))
            for row, result in zip(chunk, results, strict=True):
                if isinstance(result, Exception):
                    raise refusal(row, result) from result
                if result.shape != (shape := shape or result.shape):
                    raise refusal(row, ValueError(f"its shape is {result.shape}, and the others' {shape}"))
                arrays.append(result)
            yield np.stack(arrays)
            start, size = start + size, min(_CHUNK_BYTES // arrays[0].nbytes + 1, _CHUNK_ITEMS)


def unreadable(modality: str, item: Any, place: str, error: Exception) -> UserError:
    is_file = modality != "text" and isinstance(item, Path | str)
    where = f"in {place}" if not is_file or str(item) == place else f"{item} ({place})"
    if isinstance(error, FileNotFoundError):
        advice = "Restore it or remove the row. Paths start from the table's folder; an empty cell means no file."
        return UserError(f"The {modality} {where} does not exist. {advice}")
    reason = getattr(error, "error_string", None) or getattr(error, "strerror", None) or str(error)
    reason = re.sub(r"cannot identify image file.*", "it is damaged, or not an image", reason).rstrip(".")
    return UserError(f"Cannot read the {modality} {where}: {reason}. Replace or remove it.")


def text_array(texts: list[str]) -> Array:
    """NumPy pads strings to the longest, so where that would be large or wasteful they stay Python objects."""
    limit = min(max(_MAX_PADDING_FACTOR * sum(map(len, texts)), _ALWAYS_PADDED_CHARACTERS), _MOST_PADDED_CHARACTERS)
    return np.array(texts, object if len(texts) * max(map(len, texts)) > limit else str)


def _as_file(item: Path | str | bytes) -> Path | str | BytesIO:
    return BytesIO(item) if isinstance(item, bytes) else item


@cache
def _image_formats() -> list[str]:
    from PIL import Image
    from pillow_heif import register_heif_opener

    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # there is a limit of our own
    Image.preinit()  # so that the common formats are tried first
    Image.init()
    register_heif_opener()
    return [name for name in Image.OPEN if name != "EPS"]  # which would be run as a program


def _image(item: Any, decoding: Decoding, report: Report) -> Array:
    from PIL import Image, ImageOps

    if isinstance(item, np.ndarray) and item.dtype != np.uint8:
        raise ValueError(f"pixels must be uint8, not {item.dtype}")
    too_large = f"it is over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels"
    try:
        image = (
            Image.fromarray(item) if isinstance(item, np.ndarray) else Image.open(_as_file(item), "r", _image_formats())
        )
    except Image.DecompressionBombError as error:
        raise ValueError(too_large) from error
    with image:
        size, channels, pixels = decoding.image_size, decoding.image_channels, image.width * image.height
        if pixels > limits.MAX_IMAGE_PIXELS:
            raise ValueError(too_large)
        if pixels > _LARGE_PHOTO_PIXELS:
            image.draft(None, (2 * size, 2 * size))  # a JPEG decodes several times faster at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        opaque = _convert_to_opaque_8_bit(image, decoding, report)
        small = opaque.convert("L" if channels == 1 else "RGB").resize((size, size), Image.Resampling.BICUBIC)
        return np.asarray(small).reshape(size, size, channels).transpose(2, 0, 1)


def _convert_to_opaque_8_bit(image: "Picture", decoding: Decoding, report: Report) -> "Picture":
    """Pillow's own conversion would clip deeper pixels at 255, and show what transparency hides."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        report(measure_pixels(pixels := np.asarray(image)))
        return Image.fromarray(convert_to_uint8(pixels, decoding.image_range))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        return Image.alpha_composite(Image.new("RGBA", image.size, _choose_background(image)), image)
    return image


def _choose_background(image: "Picture") -> str:
    """Return white, unless nearly all that is visible of the RGBA `image` is white itself."""
    alpha = image.getchannel("A")
    luminance_counts = image.convert("L").histogram(mask=alpha)  # of the pixels that are not fully transparent
    return "black" if sum(luminance_counts[_NEAR_WHITE:]) > _MIN_WHITE_FRACTION * sum(luminance_counts) else "white"


def _audio(item: Any, decoding: Decoding, report: Report) -> Array:
    wave, seconds = (item, 0) if isinstance(item, np.ndarray) else _recording(item, decoding)
    if seconds > decoding.audio_seconds:
        report([seconds])
    length = round(decoding.audio_seconds * decoding.sample_rate)
    return _finite(np.pad(wave[:length], (0, max(length - len(wave), 0))), np.float16)


def _recording(item: Path | str | bytes, decoding: Decoding) -> tuple[Array, float]:
    """Its start, in mono at the data set's rate, and its whole length in seconds."""
    import soundfile

    with (
        BytesIO(item) if isinstance(item, bytes) else Path(item).open("rb") as file,
        soundfile.SoundFile(file) as sound,
    ):
        rate, seconds = sound.samplerate, sound.frames / sound.samplerate
        if seconds > 3600 * limits.MAX_AUDIO_HOURS or rate > limits.MAX_SAMPLE_RATE:
            raise ValueError(f"it is over the limit of {limits.MAX_AUDIO_HOURS} hours or {limits.MAX_SAMPLE_RATE:,} Hz")
        # libsndfile reads what there is of a truncated WAV, and says so only in its log.
        short = re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE)
        if short and int(short[2]) < int(short[1]) < _UNKNOWN_WAV_LENGTH:
            raise ValueError("it is truncated")
        frames = round((decoding.audio_seconds + 1) * rate)  # with room for the resampling filter
        wave = sound.read(frames, dtype="float32", always_2d=True).mean(axis=1)
    if not len(wave):
        raise ValueError("it holds no sound")
    if rate != decoding.sample_rate:
        from scipy.signal import resample_poly

        wave = resample_poly(wave, decoding.sample_rate, rate, window=_low_pass(decoding.sample_rate, rate))
    return wave, seconds


@lru_cache(16)
def _low_pass(*rates: int) -> Array:
    """The filter that `resample_poly` would design anew for each file, which takes longer than applying it."""
    from scipy.signal import firwin

    factor = max(rates) // gcd(*rates)
    return firwin(20 * factor + 1, 1 / factor, window=("kaiser", 5.0)).astype(np.float32)


def _features(item: Any) -> Array:
    if isinstance(item, Path | str):
        with Path(item).open("rb") as file:
            item = np.lib.format.read_array(file, allow_pickle=False)
    if not np.size(item):
        raise ValueError("it holds no numbers")
    return _finite(item, np.float32)


def _finite(numbers: Any, kind: type[np.floating[Any]]) -> Array:
    with np.errstate(over="ignore"):
        array = np.asarray(numbers, kind)
    if not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinite values")
    return array
