"""Media types by file suffix."""

import os

_SUFFIXES = {
    "image": "jpg jpeg jpe jfif png bmp gif tif tiff webp avif heic heif hif jp2 ppm pgm pbm pnm",
    "audio": "wav wave flac ogg oga opus mp3 aif aiff au",
    "features": "npy",
    "unsupported image": "dcm dng cr2 nef arw",
    "unsupported audio": "m4a aac wma amr",
    "unsupported other": "svg mp4 mov avi mkv webm",
}
_MEDIA_TYPES = {f".{suffix}": media_type for media_type, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
MODALITIES = ("image", "audio", "features")


def get_media_type(file_name: str) -> str | None:
    """Return one of MODALITIES, "unsupported image", "unsupported audio", "unsupported other" or None."""
    return _MEDIA_TYPES.get(os.path.splitext(file_name)[1].lower())  # noqa: PTH122  (pathlib is slow for 100,000 files)
