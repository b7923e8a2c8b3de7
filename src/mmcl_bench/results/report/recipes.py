"""Differences between the recipes of the rows of one table."""

from collections.abc import Collection, Sequence

from mmcl_bench.results.report.labels import abbreviate_value, format_setting
from mmcl_bench.results.report.runs import Settings

# A method's own options have no counterpart in another method. They appear in the label where namesakes differ.
_METHOD_GROUPS = ("method", "addon", "auxiliary")


def list_differing_keys(recipe: Settings, others: Sequence[Settings]) -> list[str]:
    """Return the method-independent keys whose value in `recipe` differs from that in any of `others`."""
    keys = {
        key
        for other in others
        for key in recipe.keys() | other.keys()
        if recipe.get(key) != other.get(key) and not _is_implied(key, recipe, other)
    }
    return sorted(keys, key=lambda key: key.removesuffix(".name"))


def describe_recipe(recipe: Settings, others: Sequence[Settings], label_words: Collection[str] = ()) -> str:
    """Return `key=value` for each setting of `recipe` that differs in `others` and is not among `label_words`."""
    named_keys = {word.partition("=")[0] for word in label_words}
    words = []
    for key in list_differing_keys(recipe, others):
        values = {settings.get(key, "null") for settings in (recipe, *others)}
        words.append(format_setting(key, abbreviate_value(recipe.get(key, "null"), values)))
    return " ".join(word for word in words if word.partition("=")[0] not in named_keys)


def _is_implied(key: str, recipe: Settings, other: Settings) -> bool:
    """Return whether `key` follows from the row's method, or from a choice such as `optimizer=sgd`."""
    group = key.partition(".")[0]
    is_other_choice = recipe.get(f"{group}.name") != other.get(f"{group}.name")
    return group in _METHOD_GROUPS or (is_other_choice and (key not in recipe or key.endswith("._target_")))
