import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmcl_bench.api import Batch, InputSpec
from mmcl_bench.config.compose import compose
from mmcl_bench.models.audio import SpectrogramCNN
from mmcl_bench.models.linear import _OneDnnLinear
from mmcl_bench.scenarios.stream import Outline, Task
from mmcl_bench.training.plan import Parts


def build(overrides, shapes):
    outline = Outline([Task("", list(range(10)), list(shapes))], list("0123456789"), False, shapes)
    return Parts.of(compose(overrides.split())).model(outline, 8000)


@pytest.mark.parametrize(
    ("backbone", "shape", "parameters"),
    [("mlp", [1, 28, 28], 478_410), ("resnet18", [3, 32, 32], 11_173_962), ("resnet32", [3, 32, 32], 466_906)],
)
def test_backbones_have_their_published_sizes(backbone, shape, parameters):
    assert sum(map(torch.numel, build(f"backbone={backbone}", {"image": shape}).parameters())) == parameters


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("fusion", ["concat", "gated", "attention"])
def test_an_absent_modality_has_no_effect(fusion, training):
    model = build(f"backbone=cnn backbone.fusion={fusion}", {"image": [1, 8, 8], "sensor": [5]}).train(training)
    images, sensor, present = torch.rand(6, 1, 8, 8) * 255, torch.rand(6, 5), torch.arange(6) < 4
    other_images = torch.where(present[:, None, None, None], images, 255 - images)
    first, second = (model(Batch({"image": x, "sensor": sensor}, {"image": present})) for x in (images, other_images))
    assert torch.equal(first, second)
    torch.testing.assert_close(first[4:], model(Batch({"sensor": sensor[4:]})))


def test_a_frozen_backbone_keeps_its_batchnorm_statistics():
    model = build("backbone=cnn backbone.frozen=true", {"image": [1, 8, 8]}).train()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    model(Batch({"image": torch.rand(4, 1, 8, 8) * 255}))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [name for name, p in model.named_parameters() if p.requires_grad] == ["classifier.weight", "classifier.bias"]


def test_a_tone_peaks_in_the_mel_band_of_its_frequency():
    tone = np.sin(2 * np.pi * 1000 * np.arange(4000) / 8000)[None].astype(np.float16)
    spectrogram = SpectrogramCNN(InputSpec([4000], 8000), 40, 8, 8).prepare(tone)
    assert spectrogram[0].mean(1).argmax() == round(1000 / 2146 * 41) - 1  # 1 kHz is 1000 mel, and 4 kHz 2146


@pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="needs oneDNN")
@pytest.mark.parametrize("shape", [(130, 300), (10, 13, 300)])
def test_the_onednn_layer_equals_pytorchs_to_second_derivatives(shape):
    tensors = [torch.randn(size, requires_grad=True) for size in (shape, (200, 300), (200,))]

    def derivatives(function):
        output = function(*tensors)
        first = torch.autograd.grad(output.square().mean(), tensors, create_graph=True)
        return output, first, torch.autograd.grad(sum(g.square().sum() for g in first), tensors)

    torch.testing.assert_close(derivatives(_OneDnnLinear.apply), derivatives(F.linear), rtol=1e-4, atol=1e-4)
