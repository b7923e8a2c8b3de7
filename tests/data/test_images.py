"""Decoding of generated images with many bits, with transparency, or in HEIC."""

import numpy as np
import pillow_heif
import pytest
from own_data import labels, load, made
from PIL import Image

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.config.settings import Decoding
from mmcl_bench.data.decode import decode_column
from mmcl_bench.training.plan import make_plan

FOLDER = ("dataset=folder", "dataset.path=d", "dataset.image_size=8", "scenario.class_order=natural")


def write_images(class_name, low, high, dtype=np.uint16):
    """Write ten images that are uniform noise from `low` to `high`, and return their paths."""
    paths, random = [made(f"d/{class_name}/{k}.tif") for k in range(10)], np.random.default_rng(ord(class_name))
    for path in paths:
        Image.fromarray(random.uniform(low, high, (8, 8)).astype(dtype)).save(path)
    return paths


def get_pixels(part):
    column = part.table.columns["image"]
    return column.values[column.index[part.rows]]


def decode_image(path):
    decoding = Decoding(image_size=16, image_channels=3, sample_rate=8000, audio_seconds=1)
    return next(decode_column("image", [path], np.arange(1), decoding))[0].astype(int)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 220, np.uint16),
        (0, 4095, np.uint16),
        (0, 65535, np.uint16),
        (29_000, 29_200, np.uint16),
        (-1024, 3071, np.int32),
        (0, 0.0009, np.float32),
        (0, 1, np.float32),
        (-3, 3, np.float32),
        (0, 255, np.float32),
    ],
)
def test_deep_images_keep_their_contrast_and_their_relative_brightness(low, high, dtype):
    write_images("a", low, (low + high) / 2, dtype)
    write_images("b", (low + high) / 2, high, dtype)
    [part] = make_plan(compose(FOLDER)).stream.train
    dark, bright = (get_pixels(part)[np.array(labels(part.table)) == name] for name in "ab")
    assert len(part.rows) == 16 and dark.max() <= bright.min()
    assert min(len(np.unique(dark)), len(np.unique(bright))) >= 64


def test_a_later_task_does_not_change_the_range():
    def make_first_task():
        plan = make_plan(compose([*FOLDER, "scenario.tasks=2"]))
        assert plan.stream.outline.image_range == (0, 1024)
        return get_pixels(plan.stream.train[0]), " ".join(plan.datasets[0].notes)

    write_images("a", 0, 1000)
    write_images("b", 0, 1000)
    before, _ = make_first_task()
    write_images("b", 0, 1200)
    after, notes = make_first_task()
    assert np.array_equal(before, after) and "10 images have clipped pixels" in notes


def test_saturated_images_are_refused_until_the_range_is_given():
    write_images("a", 0, 1000)
    write_images("b", 2000, 4000)
    with pytest.raises(api.UserError, match=r"10 images .* dataset\.image_range"):
        make_plan(compose([*FOLDER, "scenario.tasks=2"]))
    stream = make_plan(compose([*FOLDER, "scenario.tasks=2", "dataset.image_range=[0,4096]"])).stream
    assert get_pixels(stream.train[1]).mean() == pytest.approx(3000 / 16, rel=0.03)


def test_the_fingerprint_follows_the_pixels_and_not_the_inferred_range():
    def get_fingerprint(order):
        return make_plan(compose([*FOLDER, "scenario.tasks=2", f"scenario.class_order={order}"])).data_fingerprint

    write_images("a", 0, 200)
    write_images("b", 0, 300)
    before = get_fingerprint("[a,b]")
    assert before == get_fingerprint("[b,a]") != load(*FOLDER).fingerprint
    write_images("a", 0, 190)
    assert get_fingerprint("[a,b]") != before


def test_a_loaded_model_scales_images_as_training_did():
    dark, bright = write_images("a", 0, 100), write_images("b", 120, 220)
    record = api.run([*FOLDER, "backbone=mlp", "train.epochs=60", "logger=none"], quiet=True)
    assert record.matrix == [[1.0]]
    assert api.load_model(record.run_dir).predict(image=dark + bright) == ["a"] * 10 + ["b"] * 10


@pytest.mark.parametrize(("shade", "background"), [(255, 0), (240, 0), (200, 255), (0, 255)])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_shape_on_a_transparent_background_is_visible(shade, background, mode):
    pixels = np.zeros((16, 16, 4), np.uint8)
    pixels[4:8] = shade, shade, shade, 255
    Image.fromarray(pixels).convert(mode).save("shape.png")
    assert (decode_image("shape.png") == np.where(pixels[..., 3], shade, background)).all()


def test_heic_decodes_as_png_does():
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[:32], pixels[32:, :32] = (200, 60, 60), (60, 60, 200)
    Image.fromarray(pixels).save("photo.png")
    pillow_heif.from_pillow(Image.fromarray(pixels)).save("photo.heic", quality=95, chroma=444)
    assert np.abs(decode_image("photo.heic") - decode_image("photo.png")).mean() < 2
