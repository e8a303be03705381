"""The `funcarr` operator domain, in which any primitive can be stored.

A node's operator is the primitive's name, and its attribute `params` is a JSON object. Reading
looks the name up in a fixed table and builds plain data only. A primitive that is renamed, or whose
parameters change, needs a new `VERSION` and a translation here.
"""

import functools
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive
from funcarr.core.types import canonical_dtype
from funcarr.primitives import kinds
from funcarr.random.implicit import log_gamma_draw, wald_draw
from funcarr.transforms.custom import custom_jvp

__all__ = [
    "DOMAIN", "LOST_RULE", "MARKS", "STOPS_GRADIENT", "VERSION", "decode", "encode", "is_storable",
    "storable",
]  # fmt: skip

DOMAIN, VERSION = "funcarr", 1

STOPS_GRADIENT = "funcarr.stop_gradient"
"""The doc string of an `Identity` node that stands for `stop_gradient`."""

LOST_RULE = "funcarr.custom_rule"
"""That of one after a function with a custom rule, which a model cannot hold."""

_without_rule: custom_jvp[[Array], Array] = custom_jvp(lambda x: x)


def _refuse_derivative(*_: object) -> NoReturn:
    raise error(
        NotImplementedError,
        "this part of the model had a custom rule for its derivative, which ONNX cannot hold. "
        "Export the gradient, or export the function without its rule.",
    )


_without_rule.defjvp(_refuse_derivative, symbolic_zeros=True)  # so only if its operand moves

MARKS: dict[str, Callable[[Array], Array]] = {
    STOPS_GRADIENT: p.stop_gradient,
    LOST_RULE: _without_rule,
}
"""What such nodes are read as."""

_EXCEPTIONS = {
    kind.__name__: kind
    for kind in (IndexError, OverflowError, ValueError, ZeroDivisionError, np.linalg.LinAlgError)
}
_TAGGED: dict[str, Callable[..., object]] = {
    "range": range,
    "dtype": lambda name: canonical_dtype(str(name)),
    "failure": lambda kind, message: p.Failure(_EXCEPTIONS[kind], str(message)),
}


@functools.cache
def storable() -> dict[str, Primitive[Any]]:
    """The primitives that only compute, by name."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith(f"{p.__name__}.")]
    found = [x for module in modules for x in vars(module).values() if isinstance(x, Primitive)]
    pure = [x for x in found if not x.has_effect and not isinstance(x, kinds.Control)]
    draws = log_gamma_draw, wald_draw
    return {x.name: x for x in [*pure, *draws] if x not in (p.constant, p.uninitialized)}


def is_storable(primitive: Primitive[object]) -> bool:
    """Whether it is one of those, and not a user's of the same name."""
    return storable().get(primitive.name) is primitive


def encode(params: Mapping[str, object]) -> str:
    """A primitive's parameters as the text of its node's attribute."""
    return json.dumps({name: _to_json(value) for name, value in params.items()})


def _to_json(value: object) -> object:
    if isinstance(value, p.Failure):
        kind = next((k for k in value.kind.__mro__ if k in _EXCEPTIONS.values()), ValueError)
        return {"failure": [kind.__name__, value.message]}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, np.dtype):
        return {"dtype": [value.name]}
    if isinstance(value, tuple):
        return list(map(_to_json, value))
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: object) -> object:
    if isinstance(value, dict):
        ((tag, arguments),) = value.items()
        return _TAGGED[tag](*arguments)
    return tuple(map(_from_json, value)) if isinstance(value, list) else value


def _forms(value: object, path: str) -> set[tuple[str, type]]:
    """The class of everything in a parameter, with how deep in tuples it lies."""
    if type(value) is tuple:
        return {(path, tuple)}.union(*(_forms(entry, f"{path}[]") for entry in value))
    return {(path, np.dtype if isinstance(value, np.dtype) else type(value))}


@functools.cache
def _allowed_forms(primitive: Primitive[object]) -> set[tuple[str, type]]:
    samples = primitive.samples(np.random.default_rng(0))
    return {form for s in samples for name, v in s.params.items() for form in _forms(v, name)}


def decode(name: str, text: str) -> Callable[..., Sequence[Array]]:
    """The stored operation. Its parameters must look like those of the primitive's samples."""
    primitive = storable()[name]
    try:
        params = {key: _from_json(value) for key, value in json.loads(text).items()}
    except (AttributeError, KeyError, TypeError, ValueError) as problem:
        raise ValueError(f"the parameters of {name} are damaged ({problem!r})") from None
    allowed = _allowed_forms(primitive)
    is_complete = params.keys() == {path for path, _ in allowed if path.isidentifier()}
    if not (is_complete and all(_forms(value, key) <= allowed for key, value in params.items())):
        raise ValueError(f"{name} does not take the parameters {text[:200]}")

    def apply(*operands: Array) -> Sequence[Array]:
        results = primitive.as_list(primitive(*operands, **params))
        if any(n < 0 for y in results for n in y.shape):
            raise ValueError(f"{name} does not take {params}")
        return results

    return apply
