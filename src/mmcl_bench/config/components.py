"""From a config node with a `_target_` to the object that it describes."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from mmcl_bench.errors import UserError, describe_invalid

_ADAPTER = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def factory(node: Mapping[str, Any], key: str, pass_name: bool = False) -> partial[Any]:
    """The node's target with its options bound, each checked against the target's type hints.

    A nested node with a `_target_` is passed as a factory in turn. `name` is the config file's name and is not
    passed, unless `pass_name` says that it is an option of the target, as for a logger.
    """
    target = _import(node, key)
    parameters = inspect.signature(target).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    hints = get_type_hints(target.__init__ if inspect.isclass(target) else target, include_extras=True)
    options = {}
    for name, value in node.items():
        if name == "_target_" or (name == "name" and not pass_name):
            continue
        if name not in parameters and not takes_any:
            raise UserError(
                f"{key}.{name} is not an option of {node['_target_']}, which takes: {', '.join(parameters)}."
            )
        if isinstance(value, Mapping) and "_target_" in value:
            options[name] = factory(value, f"{key}.{name}")
        else:
            options[name] = _checked(value, hints.get(name, Any), f"{key}.{name}")
    return partial(target, **options)


def _import(node: Mapping[str, Any], key: str) -> Callable[..., Any]:
    if "_target_" not in node:
        raise UserError(f"The YAML file for {key} needs a line `_target_: module.Name`.")
    module, _, name = str(node["_target_"]).rpartition(".")
    try:
        return resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(f"Cannot load {key}._target_={node['_target_']}: {error}.") from error


def _checked(value: Any, hint: Any, key: str) -> Any:
    try:
        return TypeAdapter(tuple[hint], config=_ADAPTER).validate_python((value,))[0]
    except ValidationError as error:
        raise UserError(f"{key}={value!r}: {describe_invalid(error).partition(': ')[2]}") from error
