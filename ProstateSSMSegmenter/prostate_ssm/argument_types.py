"""Checking the arguments of a public function against its annotations."""

import functools
import inspect
from collections import abc
from numbers import Integral, Real
from os import PathLike
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from prostate_ssm.errors import ArgumentTypeError

Function = TypeVar("Function", bound=abc.Callable[..., Any])

_CHECK_BY_TYPE: dict[type, tuple[str, abc.Callable[[Any], bool]]] = {
    type(None): ("None", lambda value: value is None),
    bool: (
        "True or False",
        lambda value: value is None or isinstance(value, Integral) or _is_numpy_bool(value),
    ),
    int: ("an integer", lambda value: isinstance(value, Integral)),
    float: ("a number", lambda value: isinstance(value, Real)),
    str: ("text", lambda value: isinstance(value, str)),
    PathLike: ("a path", lambda value: isinstance(value, PathLike)),
    abc.Callable: ("a function", callable),  # type: ignore[dict-item]
    **dict.fromkeys(
        (abc.Sequence, abc.Iterable),
        ("a list", lambda value: isinstance(value, abc.Iterable) and not _is_scalar(value)),
    ),
}


def check_argument_types(function: Function) -> Function:
    """Return `function` wrapped to raise `ArgumentTypeError` for an argument that its annotation excludes.

    Only the outermost type is checked: a list's items, arrays and protocols are left to the function.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        for name, value in signature.bind(*arguments, **keywords).arguments.items():
            checks = _get_checks(signature.parameters[name].annotation)
            if checks and not any(accepts(value) for _, accepts in checks):
                raise ArgumentTypeError(
                    name, " or ".join(dict.fromkeys(text for text, _ in checks)), type(value)
                )
        return function(*arguments, **keywords)

    return call  # type: ignore[return-value]


def _get_checks(annotation: Any) -> list[tuple[str, abc.Callable[[Any], bool]]]:
    """Return a description and a predicate for each alternative, or nothing if one cannot be checked."""
    is_union = get_origin(annotation) in (Union, UnionType)
    checks = []
    for alternative in get_args(annotation) if is_union else [annotation]:
        cls = get_origin(alternative) or alternative
        if not isinstance(cls, type) or getattr(cls, "_is_protocol", False):
            return []
        checks.append(_CHECK_BY_TYPE.get(cls) or (cls.__name__, functools.partial(_is_instance, cls)))
    return checks


def _is_instance(cls: type, value: Any) -> bool:
    return isinstance(value, cls)


def _is_numpy_bool(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") == "b"


def _is_scalar(value: Any) -> bool:
    """Return whether `value` is iterable only by its characters."""
    return isinstance(value, str | bytes)
