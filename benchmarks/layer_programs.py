"""Single products and convolutions in awkward shapes and layouts, for deep.py:

python benchmarks/deep.py --programs benchmarks/layer_programs.py
"""

import numpy as onp

f32 = onp.float32


def product(m, k, n, transposed="", dtype=f32):
    def program(lib, rng):
        shapes = (k, m) if "a" in transposed else (m, k), (n, k) if "b" in transposed else (k, n)

        def multiply(a, b):
            return (a.T if "a" in transposed else a) @ (b.T if "b" in transposed else b)

        return multiply, tuple(rng.standard_normal(shape, dtype) for shape in shapes)

    letter = "s" if dtype == f32 else "d"
    program.__name__ = f"{letter}gemm_{m}x{k}x{n}{'_t' * bool(transposed)}{transposed}"
    program.flops = 2 * m * k * n
    return program


def convolution(layout, batch, side, inputs, outputs, size=3, stride=1):
    """The result and both gradients."""

    def program(lib, rng):
        kernel = "HWIO" if layout == "NHWC" else "OIHW"
        sizes = {"N": batch, "C": inputs, "H": side, "W": side}
        x = rng.standard_normal([sizes[axis] for axis in layout], f32)
        sizes = {"O": outputs, "I": inputs, "H": size, "W": size}
        w = rng.standard_normal([sizes[axis] for axis in kernel], f32)

        def convolve(x, w):
            window = (stride, stride), [(size // 2, size // 2)] * 2
            return lib.lax.conv_general_dilated(x, w, *window, None, None, (layout, kernel, layout))

        def both_ways(x, w):
            y, pullback = lib.fa.vjp(convolve, x, w)
            return y, *pullback(y)

        return both_ways, (x, w)

    program.__name__ = f"{layout}_{batch}x{side}_{inputs}_{outputs}_k{size}s{stride}"
    return program


PROGRAMS = [
    *(
        product(1024, 1024, 1024, t, dtype)
        for dtype in (f32, onp.float64)
        for t in ("a", "b", "ab")
    ),
    product(1000, 777, 1301),
    product(1000, 777, 1301, "", onp.float64),
    product(513, 2049, 255, "a"),
    product(256, 8192, 256, "a"),
    product(64, 50_000, 64, "a"),
    product(8192, 96, 1000, "b"),
    product(16, 1536, 384),
    product(128, 4096, 4096),
    product(5000, 300, 20, "", onp.float64),
    *(
        convolution(layout, *shape)
        for layout in ("NHWC", "NCHW")
        for shape in [
            (16, 56, 64, 64),
            (16, 14, 256, 256),
            (16, 7, 512, 512),
            (16, 56, 64, 128, 3, 2),
            (16, 28, 128, 512, 1),
            (8, 112, 3, 64, 7, 2),
            (1, 128, 32, 32, 5),
        ]
    ),
]
