"""Each backbone against plain calls to transformers and timm."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.models.generation import trimmed
from mmcl_bench.scenarios.stream import Outline, Task
from mmcl_bench.training.plan import Parts

TUNINGS = [
    "backbone.frozen=true",
    "backbone.train_blocks=1",
    "backbone.train_blocks=2 backbone.lora_rank=0",
    "backbone.lora_rank=0",
]
TEXTS = ["a short one", "a rather longer one, to force padding", "<image>?"]
IMAGES = torch.randint(256, (3, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
PIXELS = (IMAGES / 255 - torch.tensor([0.4, 0.5, 0.6])[:, None, None]) / torch.tensor([0.2, 0.3, 0.4])[:, None, None]


def build(overrides, shapes, objective="classify"):
    outline = Outline(
        [Task("", [0, 1, 2], list(shapes), objective)], list("abc"), False, shapes, TEXTS, max_answer_bytes=9
    )
    return Parts.of(compose(overrides)).model(outline, 16000).eval()


def plain(folder):
    from transformers import AutoModel, AutoTokenizer

    return AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def prepared(model, modality, values):
    return torch.from_numpy(model.prepare(modality, np.array(values)))


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("name", ["vit", "dinov2"])
def test_vision_transformers(tiny, backbone, name, tuning):
    model = build([*backbone(name), *tuning.split(), "backbone.image_size=16"], {"image": [3, 16, 16]})
    expected = plain(tiny / name)[0](PIXELS).last_hidden_state[:, 0]
    torch.testing.assert_close(model.features(api.Batch({"image": IMAGES})), expected)


@pytest.mark.parametrize("tuning", TUNINGS)
def test_minilm_is_the_mean_of_each_texts_own_tokens(tiny, backbone, tuning):
    model, (network, tokenizer) = build([*backbone("minilm"), *tuning.split()], {"text": []}), plain(tiny / "minilm")
    expected = torch.cat([network(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1) for text in TEXTS])
    torch.testing.assert_close(model.features(api.Batch({"text": prepared(model, "text", TEXTS)})), expected)


def test_whisper_on_thirty_seconds_is_whispers_encoder(tiny, backbone):
    from transformers import WhisperFeatureExtractor

    wave = np.random.default_rng(0).normal(0, 0.1, (1, 480_000)).astype(np.float32)
    model = build(backbone("whisper"), {"audio": [480_000]})
    spectrogram = WhisperFeatureExtractor()(wave, sampling_rate=16000, return_tensors="pt").input_features
    expected = plain(tiny / "whisper")[0].encoder(spectrogram).last_hidden_state.mean(1)
    torch.testing.assert_close(model.features(api.Batch({"audio": prepared(model, "audio", wave)})), expected)


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_dual_encoders_give_the_networks_own_logits(tiny, backbone, name, tuning):
    model = build([*backbone(name), *tuning.split(), "backbone.train_text=true"], {"image": [3, 16, 16]})
    network, tokenizer = plain(tiny / name)
    tokens = tokenizer(TEXTS, padding="max_length", max_length=48, return_tensors="pt").input_ids
    expected = network(input_ids=tokens, pixel_values=PIXELS).logits_per_image - getattr(network, "logit_bias", 0)
    torch.testing.assert_close(model(api.Batch({"image": IMAGES})), expected)


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("size", [8, 28])
@pytest.mark.parametrize("name", ["vit", "dinov2", "clip", "siglip"])
def test_resized_position_embeddings_match_transformers_without_a_bicubic_backward(tiny, backbone, name, size):
    model = build([*backbone(name), "backbone.lora_rank=0", f"backbone.image_size={size}"], {"image": [3, 16, 16]})
    tower, network = model.encoder("image"), plain(tiny / name)[0]
    reference = getattr(network, "vision_model", network).embeddings
    ours = getattr(tower.network, "body", tower.network).embeddings
    pixels, options = torch.randn(2, 3, size, size), {} if name == "dinov2" else {"interpolate_pos_encoding": True}

    def compute_output_and_gradient(embeddings):
        [table] = [parameter for key, parameter in embeddings.named_parameters() if key.startswith("position")]
        with OperatorRecorder() as recorder:
            output = embeddings(pixels, **options)
            gradient = torch.autograd.grad(output.square().mean(), table)
        return (output, gradient), "upsample_bicubic2d_backward" in recorder.names  # nondeterministic on CUDA

    (actual, ours_is_bicubic), (expected, theirs_is_bicubic) = map(compute_output_and_gradient, (ours, reference))
    torch.testing.assert_close(actual, expected)
    assert (ours_is_bicubic, theirs_is_bicubic) == (False, True)


@pytest.mark.parametrize("tuning", ["backbone.frozen=true", "backbone.lora_rank=8"])
@pytest.mark.parametrize("name", ["vit", "dinov2", "clip", "siglip", "timm", "minilm"])
def test_an_encoder_neither_synchronizes_nor_copies_from_the_host(backbone, name, tuning):
    modality = "text" if name == "minilm" else "image"
    model = build([*backbone(name), tuning, "backbone.image_size=28"], {modality: [3, 16, 16]})
    inputs = prepared(model, "text", TEXTS) if name == "minilm" else IMAGES
    device = "meta" if name == "minilm" else "cpu"  # on the CPU, a text encoder always trims its padding
    encoder, inputs = model.encoder(modality).to(device), inputs.to(device)
    with OperatorRecorder() as recorder:
        assert encoder(inputs).shape == (3, encoder.width)
    # The operators behind `item`, data-dependent shapes, and `torch.tensor(host_data)`.
    assert not recorder.names & {"_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh"}


def test_no_loaded_model_uses_hub_kernels(backbone, monkeypatch):
    from transformers import PreTrainedModel

    requested = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda self, use, *_, **__: requested.append(use))
    build(backbone("fusion"), {"image": [3, 16, 16], "audio": [800], "text": []})
    build(backbone("clip"), {"image": [3, 16, 16]})
    build(backbone("smolvlm"), {"image": [3, 16, 16], "text": []}, "generate")
    assert requested == [False] * 5


@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_many_class_prompts_keep_only_block_inputs_and_give_the_same_gradients(backbone, name):
    prompts = [f"class {index}" for index in range(300)]
    outline = Outline([Task("", [0], ["image"])], prompts, True, {"image": [3, 16, 16]}, prompts)
    model = Parts.of(compose([*backbone(name), "backbone.lora_rank=0", "backbone.train_text=true"])).model(outline, 0)
    substitutes = {key: 1.1 * value for key, value in model.named_parameters() if ".text.network.body.encoder" in key}

    def measure_step():
        sizes = {}

        def record_size(tensor):
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
            logits = torch.func.functional_call(model, substitutes, (api.Batch({"image": IMAGES}),))
        return sum(sizes.values()), torch.autograd.grad(logits.square().sum(), list(substitutes.values()))

    saved_bytes, gradients = measure_step()
    model.encoder("text").checkpoints_activations = False
    full_bytes, expected = measure_step()
    assert saved_bytes < full_bytes / 4
    torch.testing.assert_close(gradients, expected)


def test_timm(tiny, backbone):
    import timm

    network = timm.create_model(f"local-dir:{tiny / 'timm'}", pretrained=True, num_classes=0).eval()
    mean, deviation = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    model = build([*backbone("timm"), "backbone.image_size=16"], {"image": [3, 16, 16]})
    torch.testing.assert_close(model.features(api.Batch({"image": IMAGES})), network((IMAGES / 255 - mean) / deviation))


def test_resizing_is_pils_bicubic():
    from PIL import Image

    from mmcl_bench.models.pretrained.pixels import Pixels

    smooth = F.interpolate(IMAGES.float() / 2 + 64, 32, mode="bilinear").byte()
    for size in (12, 80):
        expected = np.array(Image.fromarray(smooth[0, 0].numpy()).resize((size, size), Image.Resampling.BICUBIC))
        assert np.abs(255 * Pixels(size, [0], [1])(smooth)[0, 0].numpy() - expected).max() < 1.5


def test_smolvlm_in_a_padded_batch_answers_as_transformers_does_one_at_a_time(tiny, backbone):
    from transformers import AutoModelForImageTextToText

    model = build(backbone("smolvlm"), {"image": [3, 16, 16], "text": []}, "generate")
    network, tokenizer = AutoModelForImageTextToText.from_pretrained(tiny / "smolvlm"), model.tokenizer
    batch = api.Batch({"image": IMAGES, "text": prepared(model, "text", TEXTS)})
    with torch.no_grad():
        answers = model.generate(batch)
        assert torch.equal(model.answer_logits(batch, trimmed(answers)).argmax(-1)[answers >= 0], answers[answers >= 0])
    assert len(answers.unique(dim=0)) == 3
    assert tokenizer.convert_tokens_to_ids("<image>") not in batch.inputs["text"]
    for row, text in enumerate(TEXTS[:2]):
        image = f"<fake_token_around_image><global-img>{'<image>' * 4}<fake_token_around_image>"
        prompt = f"<|im_start|>User:{image}{text}\nGive a very brief answer.<end_of_utterance>\nAssistant:"
        tokens = tokenizer(prompt, add_special_tokens=False, return_tensors="pt").input_ids
        expected = network.generate(
            input_ids=tokens,
            pixel_values=PIXELS[row, None, None],
            max_new_tokens=12,
            do_sample=False,
            eos_token_id=model.end,
        )
        assert answers[row][answers[row] >= 0].tolist() == expected[0, tokens.shape[1] :].tolist()


@pytest.mark.parametrize(
    ("tuning", "trained"),
    [
        ("backbone.frozen=true", 0),
        ("", 3 * 2 * 2 * 8 * 16),  # blocks × (query, value) × (down, up) × rank × width
        ("backbone.train_blocks=1 backbone.lora_rank=2", 2 * 2 * 2 * 16),
        ("backbone.train_blocks=1 backbone.lora_rank=0", 4 * (16 * 16 + 16) + 2 * 16 * 32 + 32 + 16 + 3 * 2 * 16),
    ],
)
def test_only_what_trains_is_in_the_checkpoint(run, backbone, tuning, trained):
    record = run(*backbone("vit"), *tuning.split())
    state = torch.load(next(record.run_dir.glob("checkpoints/*.pt")), weights_only=True)["state"]
    assert sum(map(torch.numel, state.values())) == record.cost.trainable_parameters == trained + 17 * 10
    assert api.load_model(record.run_dir)._learner.weights_sha256() == record.weights_sha256


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("vit", "backbone.pretrained={tiny}/clip", "is a clip model"),
        ("vit", "backbone.pretrained={tiny}", "holds no weights"),
        ("vit", "backbone.pretrained=no/such", "mmcl-fetch"),
        ("vit", "backbone.image_size=18", "multiple of 4"),
        ("clip", "backbone.frozen=true", "nothing to train"),
        ("clip", "dataset.modalities=null", "no encoder for audio"),
        ("clip", "scenario=gdil", "cannot generate"),
    ],
)
def test_refusals(run, tiny, backbone, monkeypatch, name, overrides, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(api.UserError, match=message):
        run(*backbone(name), *overrides.format(tiny=tiny).split())
