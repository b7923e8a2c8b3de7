import numpy as np
import pytest
import torch

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.models.prompting import Prompt, prompted
from mmcl_bench.training.plan import make_plan

pytestmark = [pytest.mark.weights, pytest.mark.real_data]


def test_smolvlm_builds_its_processors_prompt_and_answers_the_same_alone_and_padded(data_root):
    from transformers import AutoProcessor

    plan = make_plan(
        compose(
            [
                "scenario=gdil",
                "dataset=daquar",
                "dataset.max_per_class=1",
                "backbone.image_size=128",
                f"data_root={data_root}",
            ]
        )
    )
    model, columns = plan.parts.model(plan.stream.outline, 0).eval(), plan.stream.test[0].table.columns
    rows = [part.rows[0] for part in plan.stream.test]
    inputs = {name: column.values[column.index[rows]] for name, column in columns.items()}
    batch = api.Batch({name: torch.from_numpy(model.prepare(name, values)) for name, values in inputs.items()})
    with torch.no_grad():
        together = model.generate(batch)
        alone = torch.cat([model.generate(batch.take(torch.tensor([row]))) for row in range(len(batch))])
    assert torch.equal(together, alone) and all(model.answer_texts(together))
    assert len((batch.inputs["text"] >= 0).sum(1).unique()) > 1

    processor = AutoProcessor.from_pretrained("HuggingFaceTB/SmolVLM-256M-Instruct", do_image_splitting=False)
    content = [{"type": "image"}, {"type": "text", "text": inputs["text"][0] + model.instruction}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    expected = processor(text=prompt, images=[np.zeros((8, 8, 3), np.uint8)])["input_ids"][0]
    ours = [*model.opening.tolist(), *(token for token in batch.inputs["text"][0].tolist() if token >= 0)]
    assert ours == [token for token in expected if token != processor.image_token_id]


def test_whisper_and_minilm_hear_and_read(run, data_root):
    heard = run(
        "dataset=av_digits",
        "dataset.modalities=[audio]",
        "dataset.max_per_class=4",
        "backbone=whisper",
        "method=ncm",
        f"data_root={data_root}",
    )
    read = run("dataset=banking77", "dataset.max_per_class=5", "method=ncm", f"data_root={data_root}")
    assert heard.metrics["average_accuracy"] > 0.5 and read.metrics["average_accuracy"] > 0.6


# Each score was measured with plain transformers calls on the same slices of the data.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("method=zero_shot backbone=siglip dataset=cifar10", [0.918]),
        ("method=zero_shot dataset=flickr8k scenario=dil", [0.900, 0.829]),
        ("method=ncm backbone=dinov2 backbone.image_size=112 dataset=cifar100", [0.596]),
        ("method=ncm dataset=banking77", [0.849]),
    ],
)
def test_reference_scores(data_root, overrides, expected):
    record = api.run([*overrides.split(), "scenario.tasks=1", "logger=none", f"data_root={data_root}"])
    assert ([rows[-1][0] for rows in record.directions.values()] or record.matrix[0]) == pytest.approx(
        expected, abs=0.01
    )


def test_prompt_tokens_near_the_mean_token_upset_dinov2_less_than_zeros(data_root):
    small = ["dataset.max_per_class=1", "backbone.frozen=true", f"data_root={data_root}"]
    plan = make_plan(compose(["experiment=cifar100_slice", *small]))
    tower = plan.parts.model(plan.stream.outline, 0).encoder("image")
    tower.accept_prompts()
    images = torch.tensor(plan.stream.train[0].table.columns["image"].values)
    plain = tower(images)

    def agreement(token):
        with prompted([tower], Prompt(token.expand(len(images), 10, -1))):
            return torch.cosine_similarity(plain, tower(images)).mean()

    assert agreement(tower.mean_token(images)) > agreement(torch.zeros(tower.token_width)) + 0.2
