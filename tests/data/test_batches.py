import pytest
import torch
import torch.nn.functional as F

from mmcl_bench.api import Batch, Phase
from mmcl_bench.config.compose import compose
from mmcl_bench.data.augment import crop, flip, time_mask
from mmcl_bench.data.samples import HeldSamples
from mmcl_bench.training.schedule import Schedule


def values(*numbers, modality="x"):
    return Batch({modality: torch.tensor(numbers, dtype=torch.float64)})


def test_mixing_gives_the_other_batch_its_share():
    mixed = values(1, 2, 3).mix(values(10), share=0.75)
    assert mixed.mean(mixed.inputs["x"]) == pytest.approx(0.25 * 2 + 0.75 * 10)


def test_mixing_marks_absent_modalities():
    mixed = values(1, 2).mix(values(3, modality="y"))
    assert {name: mask.tolist() for name, mask in mixed.present.items()} == {
        "x": [True, True, False],
        "y": [False, False, True],
    }


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_the_shards_means_average_to_the_whole_mean(ranks):
    batch = values(1, 2, 3).mix(values(10, 40), share=0.9)
    shards = [batch.shard(rank, ranks) for rank in range(ranks)]
    assert sum(shard.mean(shard.inputs["x"]) for shard in shards) / ranks == pytest.approx(0.1 * 2 + 0.9 * 25)


def test_a_union_keeps_the_order_asked_for():
    union = HeldSamples(values(0, 1, 2)) + HeldSamples(values(3, 4))
    assert union.take(torch.tensor([4, 0, 3, 2])).inputs["x"].tolist() == [4, 0, 3, 2]


@pytest.mark.parametrize(("count", "sizes"), [(10, [4, 4, 2]), (9, [4, 5]), (8, [4, 4]), (1, [1])])
def test_each_pass_holds_every_sample_once(count, sizes):
    train = compose(["train.batch_size=4", "train.epochs=2"]).train
    batches = [
        batch.inputs["x"].tolist() for batch in Schedule(Phase("", HeldSamples(values(*range(count)))), train, 0, 0)
    ]
    assert list(map(len, batches)) == sizes * 2
    passes = [[x for batch in part for x in batch] for part in (batches[: len(sizes)], batches[len(sizes) :])]
    assert sorted(passes[0]) == sorted(passes[1]) == list(range(count))
    assert count == 1 or passes[0] != passes[1]


def test_each_sample_gets_its_own_crop_and_flip():
    torch.manual_seed(0)
    image = torch.randint(1, 256, (3, 16, 16), dtype=torch.uint8)
    padded, batch = F.pad(image, [2] * 4), image.repeat(400, 1, 1, 1)
    windows = torch.stack([padded[:, top : top + 16, left : left + 16] for top in range(5) for left in range(5)])
    assert torch.equal(crop(batch).unique(dim=0), windows.unique(dim=0))
    assert torch.equal(flip(batch).unique(dim=0), torch.stack([image, image.flip(-1)]).unique(dim=0))


def test_time_mask_silences_up_to_a_fifth_in_every_band():
    torch.manual_seed(0)
    silenced = time_mask(torch.ones(200, 3, 50)) == 0
    assert torch.equal(silenced.all(1), silenced.any(1))
    assert set(silenced[:, 0].sum(1).tolist()) == set(range(11))
