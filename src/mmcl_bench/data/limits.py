"""The largest items that are read. Past these, a file is far more likely a mistake than a sample."""

MAX_IMAGE_PIXELS = 170_000_000  # just under the size at which Pillow itself refuses
MAX_AUDIO_HOURS = 6
MAX_SAMPLE_RATE = 768_000
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NAME_CHARACTERS = 500  # of a class, a domain or a task

TEXT_TOO_LONG = f"a text is over the limit of {MAX_TEXT_CHARACTERS:,} characters"
