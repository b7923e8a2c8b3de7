import os
import struct
import zlib
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from own_data import labels, load, made, picture, refusal, shades, tone, write
from PIL import Image
from scipy.signal import resample_poly

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.config.settings import Decoding
from mmcl_bench.data.decode import decode_column
from mmcl_bench.data.readers import folder

FOLDER = ("dataset=folder", "dataset.path=d")
DECODING = Decoding(image_size=4, image_channels=3, sample_rate=8000, audio_seconds=0.5)


def fill(*folders, each=2):
    """Every picture has its own shade. Returns the folder of each shade."""
    places = dict(enumerate(directory for directory in folders for _ in range(each)))
    for shade, directory in places.items():
        picture(f"d/{directory}/{shade}.PNG", shade)
    return places


def decoded(modality, *paths):
    return np.concatenate(list(decode_column(modality, paths, np.arange(len(paths)), DECODING)))


@pytest.mark.parametrize(
    "layout",
    [
        "{c}",
        "unpacked/{c}/images",
        "{s}/{c}",
        "seg_{s}/{c}",
        "{s}/{s}/{c}",
        "{c}/{s}",
        "{d}/{c}",
        "{s}/{d}/{c}",
        "{d}/{s}/{c}",
    ],
)
def test_every_layout_gives_each_file_its_class_domain_and_split(layout):
    classes = ["007", "NA", "train", "猫"]
    cells = list(product(classes, ["train", "Test"], ["art", "photo"]))
    for shade, (c, s, d) in enumerate(cells):
        picture(f"d/{layout.format(c=c, s=s, d=d)}/{shade}.PNG", shade)
    for clutter in (".DS_Store", "NA/._1.png", "__MACOSX/NA/1.png", "NA/Thumbs.db", "README.txt", ".NET/1.png"):
        write(f"d/{clutter}", "clutter")
    Path("d/loop").symlink_to(Path("d").absolute())
    data = load(*FOLDER)
    assert data.train.class_names == classes
    assert sorted(shades(data.train) + shades(data.test)) == list(range(len(cells)))
    for table, split in ((data.train, "train"), (data.test, "Test")):
        c, s, d = zip(*(cells[shade] for shade in shades(table)), strict=True)
        assert labels(table) == list(c) and set(c) == set(classes)
        assert table.domains.tolist() == [name if "{d}" in layout else "" for name in d]
        assert "{s}" not in layout or set(s) == {split}
    assert "Ignored, as hidden or as not a sample: README.txt, .NET/." in data.notes


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["cat", "dog", "dog/puppies"], "puppies/4.PNG is not at the same directory depth"),
        (["train/cat", "train/dog", "test"], "test/4.PNG is not at the same directory depth"),
        (["train", "test"], "a directory for each of two or more classes"),
        (["."], "a directory for each of two or more classes"),
        (["train/cat", "train/dog", "test/cat", "test/fox"], "test/fox/6.PNG"),
        (["train/cat", "test/cat", "extra/dog"], "beside them extra"),
        (["val/cat", "val/dog", "test/cat"], "no train split"),
    ],
)
def test_an_unclear_layout_is_refused(folders, message):
    fill(*folders)
    assert message in refusal(*FOLDER)


def test_a_split_by_an_unknown_name_is_not_taken_for_a_domain_in_silence():
    fill("train/cat", "train/dog", "holdout/cat", "holdout/dog")
    assert any("Read as domains, and all trained on: holdout, train." in note for note in load(*FOLDER).notes)


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    size = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", size) + chunk(b"IDAT", zlib.compress(b"\0"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.jpg", b"", "damaged, or not an image"),
        ("x.png", png_header(50, 50), "truncated"),
        ("x.png", png_header(17_500, 10_000), "limit of 170,000,000 pixels"),
        ("x.png", png_header(100_000, 100_000), "limit of 170,000,000 pixels"),
        ("2.wav", b"RIFF", "Cannot read the audio"),
        ("x.dng", b"", "Convert it"),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_is_named(name, content, message):
    fill("cat", "dog")
    write(f"d/dog/{name}", content)
    said = refusal(*FOLDER)
    assert f"dog/{name}" in said and message in said


def test_bad_recordings_are_named():
    tone("short.wav")
    os.truncate("short.wav", 1000)
    soundfile.write("long.wav", np.zeros(7 * 3600), 1)
    soundfile.write("empty.wav", np.zeros(0), 8000)
    for name, message in (("short", "truncated"), ("long", "limit of 6 hours"), ("empty", "no sound")):
        with pytest.raises(api.UserError, match=f"{name}.wav.*{message}"):
            decoded("audio", f"{name}.wav")


def test_every_kind_of_image_shows_what_a_viewer_would():
    grey = Image.new("RGB", (9, 5), (100, 100, 100))
    kinds = {
        "grey.png": grey.convert("L"),
        "palette.gif": grey.quantize(),
        "cmyk.jpg": grey.convert("CMYK"),
        "alpha.png": Image.new("RGBA", (3, 3), (0, 0, 0, 155)),
        "grey_alpha.png": Image.new("LA", (3, 3), (0, 155)),
        "deep.png": Image.fromarray(np.full((7, 7), 100 * 257, np.uint16)),
        "deep.pgm": Image.fromarray(np.full((7, 7), 100 * 257, np.uint16)),
        "float.tif": Image.fromarray(np.full((7, 7), 100 / 255, np.float32)),
        "large.jpg": grey.resize((2000, 1500)),
        "lossy.webp": grey,
    }
    for name, image in kinds.items():
        image.save(name)
    assert np.abs(decoded("image", *kinds).astype(int) - 100).max() <= 1

    upright = np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    Image.fromarray(np.rot90(upright)).save("turned.png", exif=exif)
    assert (decoded("image", "turned.png")[0].transpose(1, 2, 0) == upright).all()


def test_every_kind_of_recording_keeps_its_pitch_and_loudness():
    kinds = {"a.WAV": (44100, 2), "b.flac": (22050, 1), "c.ogg": (48000, 2), "d.mp3": (16000, 2), "é.wav": (8000, 1)}
    for name, (rate, channels) in kinds.items():
        tone(name, 500, rate, 0.7, channels)
    waves = decoded("audio", *kinds).astype(float)
    assert (np.abs(np.fft.rfft(waves)).argmax(1) * 2 == 500).all()
    assert waves.std(1) == pytest.approx(0.5 / 2**0.5, rel=0.1)


def test_files_of_one_name_are_one_sample_and_cut_recordings_are_reported():
    for shade, directory in fill("train/cat", "train/dog", "test/cat").items():
        if shade % 2:
            tone(f"d/{directory}/{shade}.wav", 100 * shade, seconds=shade / 2)
    data = load(*FOLDER, "dataset.audio_seconds=1")
    assert shades(data.train) == [0, 1, 2, 3] and data.train.columns["audio"].index.tolist() == [-1, 0, -1, 1]
    assert any("train split" in note and ": 1. The longest has 1.5 s" in note for note in data.notes)


def test_copies_stay_on_one_side_of_a_cut_and_are_counted_across_a_given_split():
    for shade, copy in product(range(20), range(3)):
        picture(f"d/train/{shade % 2}/{shade}-{copy}.png", shade)
    cut = load(*FOLDER)
    assert (len(cut.train), len(cut.test)) == (48, 12) and not set(shades(cut.train)) & set(shades(cut.test))
    for shade in (2, 3, 4, 50):
        picture(f"d/test/{shade % 2}/new{shade}.png", shade)
    assert any("share 3 image files" in note for note in load(*FOLDER).notes)


def test_an_unused_split_is_reported_and_validation_opens_no_test_file():
    places = fill(*map("/".join, product(["train", "val", "test"], "ab")))
    assert "The validation split is not used." in load(*FOLDER).notes
    assert {places[shade][:3] for shade in shades(load(*FOLDER, "dataset.test_split=validation").test)} == {"val"}
    write("d/test/a/8.PNG", "damaged")
    assert len(load(*FOLDER, "eval.split=validation").test) == 2


def test_a_pretrained_backbone_gets_larger_images():
    sizes = [
        compose([*FOLDER, *more]).dataset.image_size for more in ([], ["backbone=siglip"], ["dataset.image_size=9"])
    ]
    assert sizes == [32, 224, 9]


def test_a_dry_run_in_the_datas_own_folder_trains_nothing_and_changes_no_later_run(monkeypatch, capsys):
    fill("$a^$", "b", "c", "猫", each=5)
    monkeypatch.chdir("d")
    overrides = ["dataset=folder", "dataset.path=.", "cache_dir=cache", "logger=none", "train.epochs=1"]
    dry = api.run([*overrides, "dry_run=true"])
    shown = capsys.readouterr().out
    for text in ("16 training and 4 test samples", "image (3x32x32)", "Classes (4): $a^$, b, c, 猫", "image: CNN"):
        assert text in shown
    assert [(task.train_size, task.test_size) for task in dry.tasks] == [(8, 2), (8, 2)] and not dry.matrix
    assert [path.name for path in dry.run_dir.iterdir()] == ["samples.png"]
    with Image.open(dry.run_dir / "samples.png") as image:
        counts = image.convert("L").histogram()
    assert sum(count > 10_000 for count in counts[:20]) == 12  # six samples of each task, each of its own shade

    real = api.run(overrides, quiet=True)
    assert (real.status, real.run_dir, capsys.readouterr().out) == ("finished", dry.run_dir, "")
    assert len(list(made("cache/decoded").glob("*/facts.json"))) == 1


@pytest.mark.parametrize("rate", [4000, 11025, 44100, 48000])
def test_resampling_equals_scipys_default_bit_for_bit(rate):
    wave = np.random.default_rng(0).uniform(-1, 1, rate).astype(np.float32)
    soundfile.write("sound.wav", wave, rate, subtype="FLOAT")
    [[decoded]] = decode_column("audio", ["sound.wav"], np.arange(1), DECODING)
    np.testing.assert_array_equal(decoded, resample_poly(wave, 8000, rate)[:4000].astype(np.float16))


@pytest.mark.parametrize("stray", ["cat/0.MOV", "cat/0.dng", "cat/clip.mp4", "cat/memo.wav", "cover.png", "logo.svg"])
def test_a_stray_file_is_ignored_and_listed(stray):
    fill("cat", "dog")
    expected = load(*FOLDER).fingerprint
    write(f"d/{stray}", "not a sample")
    data = load(*FOLDER)
    assert data.fingerprint == expected and f"Ignored, as hidden or as not a sample: {stray}." in data.notes


def test_a_class_of_unsupported_files_is_not_dropped():
    fill("cat", "dog")
    write("d/fox/0.mp4", "video")
    assert "fox/0.mp4 is in an unsupported format" in refusal(*FOLDER)


def test_heic_files_are_images():
    fill("cat", "dog")
    write("d/cat/photo.HEIC", "")
    assert Path("d/cat/photo.HEIC") in map(Path, folder.read("train", Path("d")).inputs["image"])


@pytest.mark.parametrize("inner", [("2023", "2024") * 2, ("session1", "session2") * 2, ("ann", "bo", "cy", "di")])
def test_an_ambiguous_class_level_needs_dataset_levels(inner):
    outer = ("cat", "cat", "dog", "dog")
    directories = fill(*map("/".join, zip(outer, inner, strict=True)))
    assert "either may be the class. Set 'dataset.levels=[class,ignore]'" in refusal(*FOLDER)
    train = load(*FOLDER, "dataset.levels=[class,domain]").train
    assert [f"{label}/{domain}" for label, domain in zip(labels(train), train.domains, strict=True)] == [
        directories[shade] for shade in shades(train)
    ]
    assert set(load(*FOLDER, "dataset.levels=[domain,class]").train.class_names) == set(inner)
    assert "has 2 directory levels" in refusal(*FOLDER, "dataset.levels=[class]")


@pytest.mark.parametrize(
    ("layout", "override"),
    [("{}/p{}/{}.png", "dataset.levels=[class,group]"), ("{}/p{}_{}.png", "dataset.group_pattern='^(.+)_'")],
)
def test_a_cut_keeps_each_group_of_files_on_one_side(layout, override):
    for shade in range(40):
        picture("d/" + layout.format(shade // 20, shade // 4, shade), shade)
    data = load(*FOLDER, override)
    train, test = ({shade // 4 for shade in shades(split)} for split in (data.train, data.test))
    assert (len(train), len(test)) == (8, 2) and not train & test


@pytest.mark.parametrize("dataset", ["folder", "table"])
@pytest.mark.parametrize("has_root_metadata", [False, True])
def test_hugging_face_imagefolder(dataset, has_root_metadata):
    tables = {}
    for shade, split in fill("train", "test", each=4).items():
        path, prefix = ("d", f"{split}/") if has_root_metadata else (f"d/{split}", "")
        tables.setdefault(path, ["file_name,label"]).append(f"{prefix}{shade}.PNG,{'ab'[shade % 2]}")
    for path, lines in tables.items():
        write(f"{path}/metadata.csv", "\n".join(lines))
    data = load(f"dataset={dataset}", "dataset.path=d")
    assert (shades(data.train), shades(data.test), labels(data.test)) == ([0, 1, 2, 3], [4, 5, 6, 7], list("abab"))


def test_metadata_without_labels_leaves_the_classes_to_the_directories():
    fill("cat", "dog")
    write("d/metadata.csv", "file_name,photographer\ncat/0.PNG,Ann\n")
    assert load(*FOLDER).train.class_names == ["cat", "dog"]
