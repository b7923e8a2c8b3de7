"""Protocol and recipe: which file sets a value, and what a recipe may not set."""

from pathlib import Path

import pytest

from mmcl_bench.cli.help import help_text
from mmcl_bench.config.choices import BUILT_IN
from mmcl_bench.config.components import factory
from mmcl_bench.config.compose import compose
from mmcl_bench.config.recipes import Recipes
from mmcl_bench.errors import UserError
from mmcl_bench.results.protocol import get_memory_budget

GLOBAL = "# @package _global_\n"


def write_plugin(**files):
    """Write `recipes__a="..."` to plugins/recipes/a.yaml, and return the plug-in directory."""
    for name, text in files.items():
        path = Path("plugins", f"{name.replace('__', '/')}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return Path("plugins")


@pytest.mark.parametrize("name", [path.stem for path in sorted(BUILT_IN.glob("recipes/*.yaml"))])
def test_every_built_in_recipe_is_accepted_by_its_method(name):
    experiment = {"default": ["backbone=siglip"], "_mtil": ["experiment=mtil_order_2"]}.get(
        name, [f"experiment={name}"]
    )
    entries = Recipes([])._read_entries(BUILT_IN / "recipes" / f"{name}.yaml")
    methods = {method for conditions, _ in entries for method in conditions.get("method", [])}
    assert methods
    for method in methods:
        settings = compose([*experiment, f"method={method}"])
        factory(settings.method, "method")
        factory(settings.optimizer, "optimizer")


@pytest.mark.parametrize(
    "overrides", ["method=er", "method=ewc +method@addon=er", "method=mine", "method=er +method@addon=agem"]
)
@pytest.mark.parametrize("experiment", ["split_cifar100", "split_cifar100_half"])
def test_the_memory_budget_is_equal_for_methods_addons_and_plugins(experiment, overrides):
    plugins = write_plugin(method__mine="_target_: mine.Mine\nmemory_size: 500")
    assert get_memory_budget(compose([f"experiment={experiment}", *overrides.split()], plugins).as_json()) == 2000


def test_typed_memory_sizes_take_precedence_over_the_experiments_budget():
    def get_size(*overrides):
        return compose(["experiment=split_cifar100", *overrides]).method.get("memory_size")

    assert get_size("method=er", "method.memory_size=7") == 7
    assert get_size("method=er", "memory_budget=9") == 9
    assert get_size("method=er", "memory_budget=9", "method.memory_size=7") == 7
    assert get_size("method=er", "memory_budget=null") == compose(["method=er"]).method["memory_size"]
    assert get_size("method=ewc") is None
    with pytest.raises(UserError, match="memory_budget=0"):
        get_size("memory_budget=0")


def test_precedence_is_default_recipe_experiment_recipe_scenario_entry_command_line():
    plugins = write_plugin(
        recipes__default="methods:\n  ewc, si: {seed: 1, log_every: 1, threads: 1, train.workers: 1, extra.a: 1}",
        experiment__mine=GLOBAL + "{log_every: 2, threads: 2, train: {workers: 2}, extra: {a: 2}}",
        recipes__mine="methods:\n  ewc: {threads: 3, train: {workers: 3}, extra.a: 3, "
        "scenarios: {cil: {train.workers: 4, extra.a: 4}, til: {threads: 9}}}",
    )
    settings = compose(["experiment=mine", "method=ewc", "extra.a=5"], plugins)
    values = settings.seed, settings.log_every, settings.threads, settings.train.workers, settings.extra["a"]
    assert values == (1, 2, 3, 4, 5)
    assert compose(["experiment=mine", "method=er"], plugins).threads == 2


def test_a_plugin_recipe_extends_and_overrides_a_built_in_one():
    plugins = write_plugin(
        method__mine="_target_: mine.Mine\nstrength: 1",
        recipes__split_mnist="methods:\n  mine: {method.strength: 5}\n  ewc: {method.strength: 6}",
    )
    assert compose(["experiment=split_mnist", "method=mine"], plugins).method["strength"] == 5
    method = compose(["experiment=split_mnist", "method=ewc"], plugins).method
    assert (method["strength"], method["fisher"]) == (6, "exact")


def test_an_experiment_inherits_and_overrides_the_recipes_of_the_one_that_it_extends():
    plugins = write_plugin(experiment__mine=GLOBAL + "defaults: [split_mnist, _self_]\nmethod: {strength: 3}")
    settings = compose(["experiment=mine", "method=ewc", "scenario=dil"], plugins)
    assert (settings.method["strength"], settings.method["fisher"], settings.scenario["shift"]) == (3, "exact", "fold")


def test_a_recipe_chooses_the_optimizer_unless_one_is_typed():
    plugins = write_plugin(recipes__split_mnist="methods:\n  er: {optimizer: sgd, optimizer.momentum: 0.5}")
    overrides = ["experiment=split_mnist", "method=er"]
    settings = compose(overrides, plugins)
    assert (settings.optimizer["name"], settings.optimizer["momentum"], settings.overrides) == ("sgd", 0.5, overrides)
    assert compose([*overrides, "optimizer.momentum=0.7"], plugins).optimizer["momentum"] == 0.7
    assert compose([*overrides, "optimizer=adam"], plugins).optimizer == compose([]).optimizer


def test_a_key_below_a_recipes_mapping_can_be_typed():
    overrides = ["experiment=siglip_transfer", "method=zscl", "method.reference.flickr8k.max_per_class=3"]
    assert compose(overrides).method["reference"] == {"flickr8k": {"max_per_class": 3}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("split_mnsit", "methods: {}", "unknown experiment 'split_mnsit'. Did you mean split_mnist?"),
        ("split_mnist", "method: {}", "Did you mean methods?"),
        ("split_mnist", "methods: {'er, derp': {}}", "unknown method 'derp'. Did you mean derpp?"),
        ("default", "backbones: {dino: {}}", "unknown backbone 'dino'"),
        ("split_mnist", "methods: {si: {scenarios: {cill: {}}}}", "Did you mean cil?"),
        ("split_mnist", "methods: {er: {method.mixng: batch}}", "Did you mean method.mixing?"),
        ("split_mnist", "methods: {er: {train.epoch: 1}}", "Did you mean train.epochs?"),
        ("split_mnist", "methods: {er: {trian.epochs: 1}}", "unknown key 'trian.epochs'"),
        ("split_mnist", "methods: [er]", "expected lines of the form"),
        ("split_mnist", "methods: {agem: {method.memory_size: 5}}", "cannot set method.memory_size"),
        ("split_mnist", "methods: {agem: {memory_budget: 5}}", "cannot set memory_budget"),
        ("split_mnist", "methods: {si: {dataset: {max_per_class: 5}}}", "cannot set dataset.max_per_class"),
        ("default", "methods: {si: {backbone.pretrained: a/b}}", "cannot set backbone.pretrained"),
    ],
)
def test_a_misnamed_entry_or_a_protocol_key_is_refused_with_its_file(name, text, message):
    plugins = write_plugin(**{f"recipes__{name}": text})
    with pytest.raises(UserError) as refusal:
        compose(["experiment=split_mnist", "method=er"], plugins)
    assert message in str(refusal.value) and f"recipes/{name}.yaml" in str(refusal.value)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("backbone=whisper", 100),
        ("backbone=whisper train.batch_size=8", 100),
        ("dataset=folder", 100),
        ("dataset=table train.epochs=10", None),
        ("dataset=table backbone=dinov2", 100),
        ("backbone=whisper train.epochs=3", None),
        ("backbone=whisper train.steps=6", None),
        ("backbone=whisper train.epochs=3 train.min_steps=7", 7),
        ("experiment=cifar100_vit method=l2p", None),
        ("experiment=daquar", None),
        ("experiment=pacs train.min_steps=7", 7),
        ("dataset=digits", None),
    ],
)
def test_min_steps_belongs_to_default_schedules_only(overrides, expected):
    assert compose(overrides.split()).train.min_steps == expected


def test_help_names_the_source_of_each_value():
    text = help_text("", ["experiment=split_mnist", "method=ewc", "+method@addon=er", "scenario=dil", "seed=4"], None)
    sources = dict(map(str.strip, line.split("  # ")) for line in text.splitlines() if "  # " in line)
    assert sources["seed: 4"] == "command line"
    assert sources["strength: 1000000.0"] == "recipes/split_mnist.yaml: ewc in dil"
    assert sources["steps: 2000"] == "experiment/split_mnist.yaml"
    assert sources["image_size: 28"] == "dataset/mnist.yaml"
    assert sources["memory_size: 1000"] == "memory_budget"
    assert sources["fusion: concat"] == "backbone/_heads.yaml"
