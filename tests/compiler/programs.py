"""Random programs whose shapes lie on both sides of the compiler's thresholds."""

import math

import numpy

import funcarr
import funcarr.numpy as np
from funcarr import lax

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 48, 64, 65, 130, 257, 600, 1031, 4096, 20011]


class Generator:
    """Builds a function while it is traced. The same seed makes the same choices every time."""

    def __init__(self, seed, extents, largest):
        self.rng, self.extents, self.largest = numpy.random.default_rng(seed), extents, largest

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def fitted(self, x, shape):
        """`x` summed, cut and repeated into this shape."""
        while x.ndim > len(shape):
            x = np.mean(x, self.axis(x))
        while x.ndim < len(shape):
            x = np.expand_dims(x, int(self.rng.integers(x.ndim + 1)))
        if sorted(x.shape) == sorted(shape):
            x = np.transpose(x, numpy.argsort(x.shape)[numpy.argsort(numpy.argsort(shape))])
        for axis, (have, want) in enumerate(zip(x.shape, shape)):
            if have > want:
                start = int(self.rng.integers(have - want + 1))
                x = lax.slice_in_dim(x, start, start + want, axis=axis)
            elif have < want:
                x = np.mean(x, axis, keepdims=True)
        return np.broadcast_to(x, shape)

    def run(self, values, length, depth):
        values = list(values)
        for _ in range(length):
            x, y = self.pick(values[-2:]), self.pick(values)
            steps = self.STEPS + self.CONTROL * bool(depth)
            step = self.pick(steps if x.ndim else self.STEPS[:4])
            result = step(self, x, y, *[depth - 1] * (step in self.CONTROL))
            if 0 < result.size <= self.largest and result.ndim <= 4:
                values.append(result)
        return values

    def unary(self, x, y):
        functions = [
            np.sin,
            np.tanh,
            np.negative,
            lambda v: np.exp(-v * v),
            lambda v: v * 0.7 + 0.1,
        ]
        return self.pick(functions)(x)

    def binary(self, x, y):
        functions = [np.add, np.subtract, lambda a, b: a * np.cos(b), lambda a, b: a / (2 + b * b)]
        return self.pick(functions)(x, self.fitted(y, x.shape))

    def masked(self, x, y):
        shape = [self.pick([1, n]) for n in x.shape]
        mask = np.arange(math.prod(shape)).reshape(shape) % 3 > 0
        return np.where(mask, x, self.fitted(y, x.shape))

    def outer(self, x, y):
        return x[..., None] * self.fitted(y, (self.pick(self.extents),))

    def reduced(self, x, y):
        axes = tuple(k for k in range(x.ndim) if self.rng.random() < 0.5)
        return self.pick([np.mean, np.mean, self.largest_of])(
            x, axes, keepdims=self.rng.random() < 0.5
        )

    def largest_of(self, x, axes, keepdims):
        return lax.stop_gradient(np.max(x, axes, keepdims=keepdims))

    def normalised(self, x, y):
        return funcarr.nn.softmax(x, self.axis(x)) + x - np.mean(x, self.axis(x), keepdims=True)

    def transposed(self, x, y):
        return np.transpose(x, self.rng.permutation(x.ndim))

    def reshaped(self, x, y):
        k = self.axis(x)
        split = self.pick([n for n in (1, 2, 3, 4, 8) if x.shape[k] % n == 0])
        shapes = [
            (*x.shape[:k], -1),
            (-1, *x.shape[k:]),
            (*x.shape[:k], split, -1, *x.shape[k + 1 :]),
        ]
        return x.reshape(self.pick(shapes))

    def sliced(self, x, y):
        runs = [
            slice(None),
            slice(1, None),
            slice(-1),
            slice(None, None, 2),
            slice(None, None, -1),
            0,
        ]
        return x[tuple(self.pick(runs) for _ in x.shape)]

    def padded(self, x, y):
        widths = self.rng.integers(3, size=(x.ndim, 2)) * self.rng.integers(2, size=(x.ndim, 1))
        return np.pad(x, widths.tolist())

    def joined(self, x, y):
        pieces = [x, self.fitted(y, x.shape), -x, x, x][: self.pick([2, 2, 3, 5])]
        return self.pick([np.concatenate, np.stack])(pieces, self.axis(x))

    def stencil(self, x, y):
        return x + np.roll(x, 1, self.axis(x)) - np.flip(x, self.axis(x))

    def product(self, x, y):
        k, n = self.axis(x), self.pick(self.extents)
        if max(x.size, x.shape[k]) * n > 40 * self.largest:
            return x
        shapes = {(x.shape[k], n): 0, (n, x.shape[k]): 1, (x.shape[k],): 0}
        shape = self.pick(list(shapes))
        return np.tensordot(x, np.sin(self.fitted(y, shape)), (k, shapes[shape])) / x.shape[k]

    def gram(self, x, y):
        if x.ndim < 2 or x.size * x.shape[-2] > 40 * self.largest:
            return x
        return x @ np.swapaxes(self.fitted(y, x.shape), -1, -2) / x.shape[-1]

    def running(self, x, y):
        k = self.axis(x)
        return lax.cumsum(x, k, reverse=self.rng.random() < 0.5) / x.shape[k]

    def positions(self, x, k):
        shape = self.pick([(), (2,), (self.pick(self.extents),)])
        return self.rng.integers(-x.shape[k], x.shape[k], shape) + 0 * (x.ravel()[0] > 9).astype(
            int
        )

    def gathered(self, x, y):
        k = self.axis(x)
        index = self.positions(x, k)
        return x if x.size // x.shape[k] * index.size > self.largest else np.take(x, index, k)

    def scattered(self, x, y):
        k = self.axis(x)
        key = (*[slice(None)] * k, self.positions(x, k))
        if x.size // x.shape[k] * key[-1].size > self.largest:
            return x
        updates = self.fitted(y, x[key].shape)
        return (
            x.at[key].set(updates)
            if self.rng.random() < 0.5
            else x.at[key].add(updates / key[-1].size)
        )

    def window(self, x, y):
        sizes, start = [max(1, n // 2) for n in x.shape], (x.ravel()[0] < 9).astype(int)
        piece = lax.dynamic_slice(x, [start] * x.ndim, sizes)
        return lax.dynamic_update_slice(x, 2 * piece, [2 * start] * x.ndim)

    def body(self, depth):
        """A random function of some values that gives one like the first."""
        seed = self.rng.integers(1 << 30)

        def function(*values):
            inner = Generator(seed, self.extents, self.largest // 4)
            return np.sin(inner.fitted(inner.run(values[::-1], 3, depth)[-1], values[0].shape))

        return function

    def scanned(self, x, y, depth):
        f, rows = self.body(depth), x[:6]
        step = lambda carry, row: ((f(carry[1], row, y), carry[0] + row), f(row, carry[0]))
        (a, b), stacked = lax.scan(step, (x[0], x[-1]), rows, reverse=self.rng.random() < 0.5)
        return self.pick([a + b, stacked, stacked + a])

    def repeated(self, x, y, depth):
        f = self.body(depth)
        step = lambda i, s: (f(s[0], y) + s[1], s[1] * 0.5 + np.astype(i, x.dtype))
        if self.rng.random() < 0.5:
            return lax.fori_loop(0, 2 + (x.ravel()[0] > 0), step, (x, np.ones((), x.dtype)))[0]
        return lax.fori_loop(0, 3, step, (x, np.ones((), x.dtype)))[0]

    def filled(self, x, y, depth):
        return lax.fori_loop(1, min(len(x), 5), lambda i, a: a.at[i].set(a[i - 1] * 0.5 + a[i]), x)

    def branched(self, x, y, depth):
        return lax.cond(np.mean(x) > 0.123, self.body(depth), self.body(depth), x, y)

    def mapped(self, x, y, depth):
        f, k = self.body(depth + 1), self.axis(x)
        if x.shape[k] * max(y.size, *self.extents) > 8 * self.largest:
            return x
        self.largest, before = self.largest * 4 // x.shape[k], self.largest
        result = funcarr.vmap(f, (k, None), k)(x, y)
        self.largest = before
        return result

    STEPS = (
        unary, binary, masked, outer, binary, reduced, normalised, transposed, reshaped, sliced,
        padded, joined, stencil, product, gram, running, gathered, scattered, window,
    )  # fmt: skip
    CONTROL = (scanned, repeated, filled, branched, mapped)


def random_program(seed, largest=300_000):
    """A function and its arguments. Half of the seeds give a gradient."""
    rng = numpy.random.default_rng([seed, 1])
    extents = rng.choice([n for n in EXTENTS if n <= largest], 3).tolist()
    dtype, is_gradient = rng.choice(["f8", "f8", "f4"]), seed % 2

    def argument():
        while math.prod(shape := rng.choice(extents, rng.integers(1, 4))) > largest:
            pass
        return rng.normal(size=shape).astype(dtype)

    def outputs(*values):
        return Generator(seed, extents, largest).run(values, 8, 2)[-3:]

    loss = lambda *values: sum(np.mean(np.sin(y)) for y in outputs(*values))
    return funcarr.value_and_grad(loss, (0, 1)) if is_gradient else outputs, (
        argument(),
        argument(),
    )


def assert_agrees(got, want):
    for ours, theirs in zip(*map(funcarr.tree.leaves, (got, want)), strict=True):
        assert ours.type == theirs.type
        scale = max(numpy.max(abs(numpy.asarray(theirs))), 1e-2)
        tolerance = 1e-3 if ours.dtype == "f4" else 1e-10
        numpy.testing.assert_allclose(ours, theirs, 0, tolerance * scale, equal_nan=False)
