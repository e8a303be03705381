"""The primitive that holds a literal."""

from funcarr.core.array import Array
from funcarr.core.primitive import Kind, Primitive, sample
from funcarr.core.program import Literal


def no_operands_to_batch(*_: object, **__: object) -> None:
    raise AssertionError("an operation without operands is never batched")


constant: Primitive[Array] = Primitive(
    "constant",
    kind=Kind.SOURCE,
    type_rule=lambda value: value.type,
    evaluate=lambda value: value.value,
    batch=no_operands_to_batch,
    onnx="Constant",
    samples=lambda rng: [sample(value=Literal.of(rng.normal(size=s))) for s in [(), (2, 9)]],
)
