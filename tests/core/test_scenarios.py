from dataclasses import replace

import numpy as np
import pytest
import torch

from mmcl_bench.config.compose import compose
from mmcl_bench.data.load import Dataset
from mmcl_bench.data.table import Column, Table
from mmcl_bench.errors import UserError
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.scenarios.shifts import Rotate
from mmcl_bench.training.plan import Parts


def generated(classes=10, per_class=20, rows_per_image=1):
    count = classes * per_class
    images = np.random.default_rng(0).integers(256, size=(count, 3, 4, 4), dtype=np.uint8)
    column = Column(images, np.arange(count) // rows_per_image)
    domains = np.resize(np.array(["art", "photo", "sketch", "art"]), count)
    table = Table({"image": column}, np.arange(count) // per_class, [f"c{k}" for k in range(classes)], domains)
    return Dataset(compose([]).dataset, table, table, "")


def stream_of(overrides, dataset=None, seed=0):
    return Parts.of(compose(overrides.split())).scenario.build([dataset or generated()], seed)


def rows_of(parts):
    return [part.rows for part in parts]


def whole_task(stream, task):
    return next(
        Feed(stream, stream.train, Prepare(lambda _, column: column.values), torch.device("cpu"))
        .lend([task])
        .chunks(10**6)
    )


@pytest.mark.parametrize(
    ("classes", "overrides", "sizes"),
    [
        (10, "", [2] * 5),
        (10, "scenario.tasks=3", [4, 3, 3]),
        (100, "scenario.tasks=5", [20] * 5),
        (100, "scenario.tasks=10", [10] * 10),
        (100, "scenario.tasks=20 scenario=til", [5] * 20),
        (100, "scenario.tasks=11 scenario.first_task_classes=50", [50] + [5] * 10),
    ],
)
def test_class_splits(classes, overrides, sizes):
    stream = stream_of(overrides, generated(classes))
    tasks = stream.outline.tasks
    assert [len(task.classes) for task in tasks] == sizes
    assert sorted(label for task in tasks for label in task.classes) == list(range(classes))
    for task, rows in zip(tasks, rows_of(stream.train), strict=True):
        assert sorted(stream.train[0].table.labels[rows]) == sorted(task.classes * 20)


def test_class_orders():
    def order(overrides, seed=0):
        return [task.classes for task in stream_of(overrides, seed=seed).outline.tasks]

    assert order("scenario.class_order=natural") == [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]
    assert order("scenario.class_order=[c7,2,0,c1] scenario.tasks=2") == [[7, 2], [0, 1]]
    assert order("") == order("scenario=til") != order("", seed=1)


@pytest.mark.parametrize(
    ("order", "expected"), [("[4,3,2,1]", "4321"), ("[3,2,1]", "321"), ("['2',1]", "21"), ("[3,0,1,2]", "4123")]
)
def test_numbers_in_the_class_order_are_names_where_all_of_them_name_classes(order, expected):
    dataset = generated(classes=4)
    table = replace(dataset.train, class_names=list("1234"))
    stream = stream_of(f"scenario.class_order={order} scenario.tasks=1", replace(dataset, train=table, test=table))
    assert "".join(table.class_names[label] for label in stream.outline.tasks[0].classes) == expected


def test_blurry_moves_a_share_of_each_class_and_keeps_images_whole():
    stream = stream_of("scenario.blur=0.2 scenario.class_order=natural", generated(per_class=40, rows_per_image=2))
    table = stream.train[0].table
    counts = np.array([np.bincount(table.labels[rows], minlength=10) for rows in rows_of(stream.train)])
    assert counts.tolist() == [[32 if label // 2 == task else 2 for label in range(10)] for task in range(5)]
    images = [set(table.columns["image"].index[rows]) for rows in rows_of(stream.train)]
    assert sum(map(len, images)) == len(set.union(*images))
    assert [set(table.labels[rows]) for rows in rows_of(stream.test)] == [{2 * k, 2 * k + 1} for k in range(5)]


def test_fold_calls_each_tasks_kth_class_k():
    stream = stream_of("scenario=dil scenario.shift=fold scenario.class_order=[5,2,0,9] scenario.tasks=2")
    assert stream.outline.class_names == ["c5, c0", "c2, c9"]
    assert whole_task(stream, 0).label.tolist() == [1] * 20 + [0] * 20
    assert whole_task(stream, 1).label.tolist() == [0] * 20 + [1] * 20


def test_domains_become_tasks():
    stream = stream_of("scenario=dil scenario.domain_order=[sketch,art]")
    assert [set(stream.train[0].table.domains[rows]) for rows in rows_of(stream.train)] == [{"sketch"}, {"art"}]


@pytest.mark.parametrize(("overrides", "task_count"), [("", 2), ("scenario.domain_order=[photo]", 1)])
def test_every_task_is_scored_on_a_held_out_domain(overrides, task_count):
    dataset = generated()
    is_held_out = dataset.train.domains == "sketch"
    train, test = (dataset.train.select(np.flatnonzero(mask)) for mask in (~is_held_out, is_held_out))
    stream = stream_of(f"scenario=dil {overrides}", replace(dataset, train=train, test=test))
    assert [rows.tolist() for rows in rows_of(stream.test)] == [list(range(50))] * task_count


def test_shards_keep_images_whole():
    stream = stream_of("scenario=dil scenario.shift=shard", generated(rows_per_image=5))
    images = [set(part.table.columns["image"].index[part.rows]) for part in stream.train]
    assert list(map(len, images)) == [8] * 5 and len(set.union(*images)) == 40


def test_permute_moves_whole_pixels_the_same_way_in_every_image():
    stream = stream_of("scenario=dil scenario.shift=permute")
    first, second, third = (whole_task(stream, task).inputs["image"].flatten(2).flatten(0, 1).T for task in range(3))
    assert torch.equal(first.T.reshape(-1, 3, 4, 4), torch.from_numpy(stream.train[0].table.columns["image"].values))
    assert sorted(first.tolist()) == sorted(second.tolist()) == sorted(third.tolist())
    assert first.tolist() != second.tolist() != third.tolist()


def test_rotate_equals_rot90_at_a_right_angle():
    images = torch.randint(256, (2, 3, 9, 9), dtype=torch.uint8)
    with torch.autocast("cpu"):
        turned = Rotate(2)(images, torch.tensor([0, 1]))
    assert torch.equal(turned[0], images[0])
    assert torch.equal(turned[1], images[1].rot90(1, (1, 2)))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("scenario.tasks=11", "more than the 10 classes"),
        ("scenario.first_task_classes=8", "first task of 8 and 4 more"),
        ("scenario.class_order=[1,1]", "none twice"),
        ("scenario.class_order=[1,cat]", "'cat'"),
        ("scenario.blur=0.5", "less than 0.5"),
        ("scenario=dil scenario.tasks=4", "more than the 3 domains"),
        ("scenario=dil scenario.shift=fold scenario.tasks=3", "equally many"),
    ],
)
def test_impossible_streams_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        stream_of(overrides)
