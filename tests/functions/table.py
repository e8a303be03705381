"""The rows that hold each public function to its reference. They live in `rows/`, by module."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass
class Row:
    """One call. NumPy arrays anywhere in `args` and `kwargs` are traced; all else is static.

    Attributes:
        name: The function, below `funcarr`: "numpy.linalg.solve".
        reference: What it must equal, in shape, dtype and value. By default NumPy's or SciPy's
            function of the same name.
        then: Applied to both results before they are compared or differentiated, to remove a
            freedom such as the sign of an eigenvector. It gets the result and a NumPy-like module.
        static_shape: False if the result's shape depends on values, which rules out jit and vmap.
        smooth: False where finite differences say nothing: at a jump, or with no derivative.
        rtol: The tolerance, if not the dtype's usual one.
    """

    name: str
    args: tuple
    kwargs: dict = field(default_factory=dict)
    reference: object = None
    then: object = None
    static_shape: bool = True
    smooth: bool = True
    rtol: float | None = None


OPTIONS = {"reference", "then", "static_shape", "smooth", "rtol"}


def row(name, /, *args, options=None, **kwargs):
    """A row from a call. Keywords that name a field of `Row` set it; so does `options`."""
    fields = options or {key: kwargs.pop(key) for key in OPTIONS & set(kwargs)}
    return Row(name, args, kwargs, **fields)


def resolve(path):
    module, _, name = path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError:
        return getattr(resolve(module), name)


def uniform(*shape, low=-2.0, high=2.0, dtype=np.float64, seed=0):
    """Seeded values for a row. They differ with the shape, the range and the seed."""
    rng = np.random.default_rng([seed, *shape, abs(hash((low, high)))])
    values = rng.uniform(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def tables():
    for path in sorted(Path(__file__).with_name("rows").glob("*.py")):
        yield importlib.import_module(f"tests.functions.rows.{path.stem}")
