"""What to write instead, when something asks a traced array for its value."""

import importlib
import itertools
from types import FrameType

_COMPUTING = (
    "use `funcarr.numpy`, `funcarr.scipy` or `funcarr.random`, not `numpy`, `math` or `scipy`"
)
_SOLVING = (
    "use `funcarr.optim.lbfgs` in a loop, as the solvers of `funcarr.scipy.optimize` run in Python"
)
_STATIC_BY_TRANSFORM = {
    "jit": "name it in `jit(..., static_argnums=...)`",
    "checkpoint": "name it in `checkpoint(..., static_argnums=...)`",
    "vmap": "give it None in `vmap(..., in_axes=...)`",
}


def for_a_size(transform: str) -> str:
    """How to keep an argument of this transform from being traced."""
    return _STATIC_BY_TRANSFORM.get(transform, "close over it, and do not pass it as an operand")


def for_computing(frames: list[FrameType]) -> str:
    """What computes on traced arrays, in the place of the function that the user has called."""
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    if "funcarr.scipy.optimize" in modules:
        return _SOLVING
    for frame, module in zip(frames, modules):
        if module.startswith("scipy.") and (name := _counterpart(frame, module)):
            return f"use `funcarr.{name}`, not `{name}`"
    return _COMPUTING


def _counterpart(frame: FrameType, module: str) -> str | None:
    """The public name of the function of SciPy's that is running, if funcarr has it too."""
    package = ".".join(itertools.takewhile(lambda part: part[0] != "_", module.split(".")))
    owner = frame.f_locals.get("self") if package == "scipy.stats" else None
    # A distribution is an object, of a class such as `norm_gen`.
    path = [] if owner is None else [type(owner).__name__.removesuffix("_gen")]
    path.append(frame.f_code.co_name)
    try:
        found: object = importlib.import_module(f"funcarr.{package}")
    except ModuleNotFoundError:
        return None
    for name in path:
        found = getattr(found, name, None)
    return None if found is None else ".".join([package, *path]).removesuffix(".__init__")
