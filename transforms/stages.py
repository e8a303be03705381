"""Compiling ahead of the first call, and looking at each stage: `jit(f).lower(x).compile()`."""

from collections.abc import Callable

from funcarr.core.backend import Shortcut, find_backend
from funcarr.core.errors import error
from funcarr.pytree import PyTree
from funcarr.transforms.arguments import Call
from funcarr.transforms.shapes import described
from funcarr.transforms.specialization import Specialization


class Lowered:
    """A function that has been traced for one signature.

    >>> import funcarr, funcarr.numpy as np
    >>> lowered = funcarr.jit(np.sin).lower(funcarr.ShapeDtypeStruct((3,), "float32"))
    >>> print(lowered.as_text())
    program(a: float32[3]):
      b: float32[3] = sin(a)
      return b
    >>> lowered.compile()(np.zeros(3, "float32"))
    Array([0., 0., 0.], dtype=float32)
    """

    def __init__(self, traced: Specialization, call: Call) -> None:
        self._traced, self._place = traced, traced.place(call.arrays)

    @property
    def out_info(self) -> PyTree:
        """The results, as `ShapeDtypeStruct`s."""
        return described(self._traced.structure, self._traced.program.output_types)

    def as_text(self, dialect: str | None = None) -> str:
        """The program, or on the CPU a later stage: "simplified", "loops", "llvm" or "assembly"."""
        program = self._traced.executables.program
        if dialect in (None, "program"):
            return str(program)
        stages = getattr(find_backend(self._place[0]), "STAGES", {})
        if dialect not in stages:
            raise error(ValueError, f"the stage {dialect!r} is none of {['program', *stages]}")
        return str(stages[dialect](program))

    def compile(self) -> "Compiled":
        """The jitted function then has this code too."""
        self._traced.executables[self._place]
        return Compiled(self._traced, self.as_text, self._place[0])

    def __str__(self) -> str:
        return self.as_text()


class Compiled:
    """Code for one signature. It takes the arguments that are not static, and never compiles."""

    def __init__(
        self, traced: Specialization, text: Callable[[str | None], str], backend: str
    ) -> None:
        self._traced, self._text, self._backend = traced, text, backend
        self._shortcut: Shortcut | None = None

    def as_text(self) -> str:
        """The CPU's assembly, or on another back end the program."""
        return self._text("assembly" if self._backend == "cpu" else None)

    def __call__(self, /, *args: PyTree, **kwargs: PyTree) -> PyTree:
        wanted, given = self._traced.signature, list(args)
        for key in sorted(k for k in wanted.static if isinstance(k, int)):
            given.insert(key, wanted.static[key])
        kwargs |= {k: value for k, value in wanted.static.items() if isinstance(k, str)}
        quick = self._shortcut(tuple(given), kwargs) if self._shortcut else NotImplemented
        if quick is not NotImplemented:
            return quick
        positions = {k for k in wanted.static if isinstance(k, int)}
        call = Call(
            given, kwargs, positions, {str(k) for k in wanted.static.keys() - positions}, True
        )
        if call.structure != wanted.structure or call.types != wanted.types:
            raise error(
                TypeError,
                f"this was compiled for {wanted.structure.unflatten(wanted.types)}, "
                f"but got {call.structure.unflatten(call.types)}",
            )
        if any(x.recorder for x in call.arrays):
            raise error(TypeError, "compiled code cannot be transformed; use the jitted function")
        result, self._shortcut = self._traced.run(call.arrays)
        return result
