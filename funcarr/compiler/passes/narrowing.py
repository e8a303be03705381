"""Computing only the part of a product that is used, as when a convolution's padding is cut off."""

from dataclasses import replace

from funcarr import primitives as p
from funcarr.core.program import Equation, Program
from funcarr.transforms.prune import count_uses


def with_products_narrowed(program: Program) -> Program:
    """A product whose only use is one window becomes the product of windows of its operands."""
    products = {e.outputs[0]: e for e in program.equations if e.primitive is p.contract}
    cuts = [
        e for e in program.equations if e.primitive is p.take_window and e.inputs[0] in products
    ]
    if not cuts:
        return program
    uses = count_uses(program)
    only = {e.inputs[0]: e for e in cuts if uses[e.inputs[0]] == 1}
    types, equations = list(program.types), list[Equation]()

    def narrowed(product: Equation, cut: Equation) -> Equation:
        inputs, wanted = [], cut.param("window")
        for var, labels in zip(product.inputs, map(product.param, ("left", "right"))):
            window = tuple(
                wanted[k] if k >= 0 else range(n) for k, n in zip(labels, types[var].shape)
            )
            if window != p.whole_window(types[var].shape):
                equations.append(
                    Equation(p.take_window, (var,), (("window", window),), (len(types),))
                )
                var = len(types)
                types.append(types[cut.outputs[0]].with_shape(p.window_shape(window)))
            inputs.append(var)
        return product._replace(inputs=tuple(inputs), outputs=cut.outputs)

    for equation in program.equations:
        if only.keys().isdisjoint(equation.inputs):
            cut = only.get(equation.outputs[0]) if equation.outputs else None
            equations.append(narrowed(equation, cut) if cut else equation)
    return replace(program, types=tuple(types), equations=tuple(equations))
