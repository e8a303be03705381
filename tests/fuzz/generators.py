"""The steps that random programs are made of, on top of those in `tests.compiler.programs`."""

import math

import numpy

import funcarr
import funcarr.numpy as np
from funcarr import extend, lax, nn
from funcarr.core.types import canonical_dtype, is_inexact
from tests.compiler.programs import Generator

DTYPES = "bool i1 i2 i4 i8 u1 u2 u4 u8 f2 bfloat16 f4 f8 c8 c16".split()  # noqa: SIM905
SPECIAL = [0.0, -0.0, math.nan, math.inf, -math.inf, 5e-324, -1e-310, 1e-45, -1e-39, 6e-8, 3e38]
SIGNALS = [1, 2, 3, 4, 6, 11, 12, 15, 16, 19, 26, 34, 49, 64, 100, 120]


# Primitives as users declare them. Their names are those of funcarr's own, which must not matter.
_bump = extend.smooth(
    "add", lambda x: numpy.exp(-x * x), lambda x: extend.math.exp(-x * x), lambda x, y: -2 * x * y
)
_tilted = extend.elementwise(
    "multiply",
    lambda x, y: numpy.sin(x - y),
    None,
    lambda t, _, x, y: t * np.cos(x - y),
    lambda t, _, x, y: t * -np.cos(x - y),
)
_rolled = extend.library(
    "scan",
    lambda x, by: x,
    lambda x, by: numpy.roll(x, by, -1) - x,
    jvp=[lambda t, _, x, by: _rolled(t, by=by)],
    transpose=lambda ct, x, by: [_rolled(ct, by=-by)],
)
_larger = extend.elementwise("subtract", numpy.maximum, extend.expr.larger, kinds="i", arity=2)


def awkward_values(rng, shape, dtype):
    """Ordinary numbers, among extremes, NaN, signed zeros and subnormals."""
    dtype = canonical_dtype(dtype)
    if dtype.kind == "b":
        return numpy.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "c":
        parts = awkward_values(rng, (*shape, 2), f"f{dtype.itemsize // 2}")
        return parts.view(dtype).reshape(shape)
    if is_inexact(dtype):
        plain, special = rng.normal(size=shape), numpy.array(SPECIAL)
    else:
        limits = numpy.iinfo(dtype)
        plain = rng.integers(-100, 100, shape).astype(dtype)
        special = numpy.array([0, 1, limits.min, limits.max], dtype)
    is_special = rng.random(shape) < rng.choice([0, 0.02, 0.3])
    with numpy.errstate(all="ignore"):
        return numpy.where(is_special, rng.choice(special, shape), plain).astype(dtype)


class Hazards(Generator):
    """Steps that tempt the compiler to overwrite what is still to be read."""

    def build(self, values, steps):
        """Each step has its own seed, so that dropping one leaves the others much as they were."""
        values = list(values)
        for name, seed in steps:
            self.rng = numpy.random.default_rng(seed)
            x, y, step = self.pick(values[-2:]), self.pick(values), getattr(self, name)
            if name not in ("unary", "binary") and not (x.ndim and x.size):
                x = self.fitted(x, (self.pick(self.extents) or 1,))
            result = step(x, y, *[1] * (step.__func__ in self.CONTROL))
            if result.size <= self.largest and result.ndim <= 4:
                values.append(result)
        return values

    def run(self, values, length, depth):
        return super().run([x if x.size else self.fitted(x, (1,)) for x in values], length, depth)

    def unknown(self, x, value):
        """A value that the compiler cannot fold."""
        first = x.ravel()[0]
        return value + 0 * (first == first).astype(int)

    def mixed(self, a, b):
        return a * 0.5 + b

    def view(self, x):
        k = self.axis(x)
        views = [lambda: x, lambda: np.flip(x, k), lambda: np.roll(x, 1, k)]
        return self.pick(
            [
                *views,
                lambda: self.mixed(x, x),
                lambda: self.mixed(x, x),
                lambda: x.ravel().reshape(x.shape),
            ]
        )()

    def overwritten(self, x, y):
        """Views of an array are read before and after it is changed."""
        hidden = self.pick([self.unknown, self.unknown, lambda _, row: row])
        place = lambda: hidden(x, int(self.rng.integers(len(x))))
        stored = x.at[place()].set(x[0])
        views = [stored]
        for _ in range(self.pick([1, 2, 3, 4])):
            views.append(self.view(self.pick(views[-2:])))
        early = self.pick(views)
        early = early.at[place()].set(x[-1])
        changed = stored.at[place()].set(self.pick([*views, early])[place()])
        for late in views[1:]:
            changed = self.mixed(changed, late) if self.rng.random() < 0.7 else changed
        return self.mixed(changed, early)

    def permuted(self, x, y):
        to, source = (self.unknown(x, self.rng.integers(len(x), size=len(x))) for _ in range(2))
        x = self.mixed(x, x)
        return x.at[to].set(x[source])

    def out_of_range(self, x, y):
        k = self.axis(x)
        n = x.shape[k]
        far = self.rng.integers(-2 * n - 1, 2 * n + 1, self.pick([1, 3, min(n, 17)]))
        run = np.arange(min(n, 9)) + self.unknown(x, int(far[0]))
        at = x.at[(*[slice(None)] * k, self.pick([self.unknown(x, far), run]))]
        piece = at.get(mode=self.pick(["clip", "fill"]))
        if is_inexact(x.dtype):
            piece = np.where(piece == piece, piece, np.ones((), x.dtype))
        return self.pick([lambda: piece, lambda: at.set(piece, mode="drop")])()

    def emptied(self, x, y):
        k = self.axis(x)
        nothing = self.mixed(*[lax.slice_in_dim(x, 0, 0, axis=k)] * 2)
        total = np.sum(nothing, k, keepdims=True).astype(x.dtype)
        return self.pick([nothing, np.concatenate([nothing, x, total], k)])

    def body(self, depth):
        seed, largest = self.rng.integers(1 << 30), self.largest // 4

        def function(*values):
            inner = type(self)(seed, self.extents, largest)
            results = inner.run(values[::-1], inner.pick([0, 1, 2]), depth)
            return inner.like(results[-1], values[0])

        return function

    def like(self, x, model):
        return np.sin(self.fitted(x, model.shape))

    def fitted(self, x, shape):
        return super().fitted(x if x.size else np.ones((), x.dtype), shape)

    def swapped(self, x, y, depth):
        """Carries that trade places, with a first value that is also used inside and after."""
        f, other, kind = self.body(depth), self.like(y, x), self.pick(range(4))
        trips = self.pick([0, 1, 2, 3])

        def step(i, state):
            a, b = state
            last = i % len(a)
            return [
                lambda: (b, a),
                lambda: (np.flip(b), f(a, x)),
                lambda: (a.at[last].set(b[0]), a),
                lambda: (x.at[last].set(a[-1]), b.at[last].set(f(b, a)[0])),
            ][kind]()

        trips = self.pick([trips, self.unknown(x, trips)])
        return self.mixed(*lax.fori_loop(0, trips, step, (x, other)))

    def switched(self, x, y, depth):
        branches = [lambda a, b: a, lambda a, b: a.at[0].set(a[-1]), self.body(depth)]
        return lax.switch(self.unknown(x, self.pick([-1, 0, 1, 2, 2, 3])), branches, x, y)

    def uneven(self, x, y, depth):
        """A batch of loops that stop at different times."""
        f, counts = self.body(0), self.unknown(x, self.rng.integers(4, size=len(x)))
        if len(x) * max(self.extents) > 8 * self.largest:
            f = lambda a, b: self.mixed(a, b)
        loop = lambda n, row: lax.fori_loop(0, n, lambda _, a: self.mixed(f(a, row), row), row)
        return funcarr.vmap(loop)(counts, x)

    def hoisted(self, x, y, depth):
        """A loop that mixes its carry with a chain of values that do not vary."""
        f, seed = self.body(0), self.rng.integers(1 << 30)

        def step(_, carry):
            inner, fixed = type(self)(seed, self.extents, self.largest), x
            for _ in range(inner.pick([2, 3])):
                place = inner.unknown(x, int(inner.rng.integers(len(x))))
                fixed = fixed.at[place].set(inner.mixed(x[0], x[-1]))
                fixed = inner.pick([fixed, inner.view(fixed)])
                carry = inner.mixed(carry, fixed)
                carry = carry.at[place].set(carry[0]) if inner.pick([0, 1]) else f(carry, fixed)
            return carry

        return lax.fori_loop(0, self.pick([2, self.unknown(x, 0), self.unknown(x, 2)]), step, x)

    def checkpointed(self, x, y, depth):
        return funcarr.checkpoint(self.body(depth))(x, y)

    def chain(self, x, y):
        other = self.like(y, x)
        for _ in range(self.pick([3, 3, 20, 40])):
            x = self.mixed(x, other) if self.rng.random() < 0.9 else np.flip(x)
        return x

    def matrices(self, x, y):
        """A product with no short side."""
        sizes = [self.pick([5, 6, 13, 17, 31, 48]) for _ in range(3)]
        a, b = np.resize(x, sizes[:2]), np.resize(x[::-1], sizes[:0:-1])
        return self.multiplied(a, b.T)

    def many_pieces(self, x, y):
        k, count = self.axis(x), self.pick([3, 5, 13])
        cuts = sorted(self.rng.integers(x.shape[k] + 1, size=count - 1).tolist())
        return np.concatenate(np.split(x, cuts, k)[::-1], k)

    def interleaved(self, x, y):
        """Every few elements are taken apart, and put together again in another order."""
        k, count = self.axis(x), self.pick([2, 2, 3, 4, 5, 8, 12, 13])
        x = np.moveaxis(x, k, -1)[..., :: self.pick([1, 1, -1])]
        stop = x.shape[-1] // count * count
        parts = [x[..., start:stop:count] for start in range(count)]
        mixes = [self.mixed(a, b) for a, b in zip(parts, parts[1:] + parts[:1])]
        joined = np.stack(mixes[: self.pick([2, count, count])], -1)
        return self.pick([joined, joined.reshape(*x.shape[:-1], 0 if not stop else -1)])

    def repeats(self, x, y):
        """Work on repeats, which can be done once."""
        k, count = self.axis(x), self.pick([1, 2, 3, 17])
        a, b = (np.repeat(v, count, k) for v in (x, self.like(y, x)))
        wide = np.broadcast_to(np.expand_dims(x, k), (*x.shape[:k], count, *x.shape[k:]))
        return self.mixed(a, b) if self.rng.random() < 0.4 else self.reduced(wide, y)

    def stepped(self, x, y, depth):
        """A long scan of light work, whose steps are taken several at a time."""
        length, kind = self.pick([15, 16, 17, 18, 19, 21]), self.pick(range(6))
        other = self.like(y, x)
        rows = self.like(np.stack([x, other])[np.arange(length) % 2], np.stack([x] * length))

        def step(state, row):
            a, b = state
            return [
                lambda: ((self.mixed(a, row), b), a),
                lambda: ((b, self.mixed(a, x)), row),
                lambda: ((row, a), b),
                lambda: ((other, self.mixed(b, a)), x),
                lambda: ((self.mixed(a, b),) * 2, b),
                lambda: ((b, a), self.mixed(a, row)),
            ][kind]()

        (a, b), stacked = lax.scan(step, (x, other), rows, reverse=self.rng.random() < 0.5)
        changed = a.at[self.unknown(x, 0)].set(b[-1])
        return self.mixed(self.mixed(changed, b), self.pick([a, x, stacked[1], stacked[-1]]))

    def alternated(self, x, y, depth):
        """Nested loops of stencils, whose carries cannot be updated in place."""
        f, kinds = self.body(0), self.rng.integers(6, size=2)
        outer, inner = self.pick([1, 2, 3]), self.pick([1, 2, 3, 4])

        def step(kind, a, b):
            moved = self.mixed(np.roll(a, 1, 0), np.flip(a))
            return [
                lambda: (moved, b),
                lambda: (moved, a),
                lambda: (moved, moved),
                lambda: (np.flip(b), moved),
                lambda: (moved, self.mixed(np.flip(b), moved)),
                lambda: (np.flip(f(a, b)), b.at[0].set(a[-1])),
            ][kind]()

        def steps(state, _):
            last = lax.fori_loop(0, inner, lambda _, s: step(kinds[0], *s), state)
            return step(kinds[1], *last), self.pick([state[0], last[1], last[0][0]])

        (a, b), stacked = lax.scan(steps, (x, self.like(y, x)), length=outer)
        return self.pick([a, b, self.mixed(a, b), self.mixed(stacked[-1], a)])

    HAZARDS = (
        interleaved,
        repeats,
        overwritten,
        overwritten,
        permuted,
        out_of_range,
        emptied,
        chain,
        matrices,
        many_pieces,
    )
    CONTROL = (swapped, swapped, switched, uneven, hoisted, checkpointed, stepped, alternated)


class Smooth(Hazards):
    """Differentiable programs on ordinary floats, which agree to within rounding."""

    def mixed(self, a, b):
        return a * 0.5 + b * 0.25

    def multiplied(self, a, b):
        return a @ b / len(b)

    def ruled(self, x, y):
        """Custom rules that are true, so that forward and reverse mode can be compared."""
        f = funcarr.custom_jvp(lambda a, b: np.sin(a) * b)
        f.defjvp(lambda v, t: (f(*v), np.cos(v[0]) * v[1] * t[0] + np.sin(v[0]) * t[1]))
        g = funcarr.custom_vjp(lambda a, b: np.sin(a) * b)
        g.defvjp(
            lambda a, b: (g(a, b), (a, b)), lambda v, c: (c * np.cos(v[0]) * v[1], c * np.sin(v[0]))
        )
        return self.pick([f, g])(x, self.fitted(y, x.shape))

    def user_declared(self, x, y):
        """Roots that are NaN where they are masked, behind a primitive that mixes neighbours."""
        by, length = self.pick([1, -1, 2]), x.shape[-1]
        is_kept = numpy.arange(length) % 4 > 0
        roots = np.sqrt((2 + _bump(x)) * numpy.where(is_kept, 1, -1).astype(x.dtype))
        mixed = np.where(is_kept & numpy.roll(is_kept, by), _rolled(roots, by=by), 0)
        return _tilted(mixed, self.fitted(y, x.shape))

    def peaked(self, x, y, depth):
        """A loop that picks among powers, whose last bits differ between back ends."""
        rows = self.fitted(x, (self.pick([3, 17]), 20))
        apart = (1 + self.rng.permutation(20) / 7).astype(x.dtype)  # so that none nearly tie
        pick = self.pick([np.max, np.min, lambda v: lax.cummax(v)[-1]])
        return lax.map(lambda row: pick(row**3) / 50, apart + np.sin(rows) / 20)

    def recurrent(self, x, y, depth):
        n = self.pick([3, 17, 24])
        weights, rows = (
            np.cos(self.fitted(y, (n, n)) + np.eye(n, dtype=x.dtype)),
            self.fitted(x, (4, n)),
        )
        if self.rng.random() < 0.5:
            return lax.scan(lambda h, row: (np.tanh(h @ weights / n + row), h), rows[0], rows)[1]
        # A batch that shares a bias, and a gain that is worked out inside the step.
        step = lambda _, h: np.tanh(np.sin(h) * h * np.cos(rows[1, 0]) + np.cos(h) + rows[0])
        return lax.fori_loop(0, 3, step, np.concatenate([weights, rows]))

    def looked_up(self, x, y):
        """The gradient of this is several scatters into one array."""
        rows = [self.unknown(x, self.rng.integers(len(x), size=len(x))) for _ in range(2)]
        return np.sin(x[rows[0]]) * x[rows[1]]

    def stencils(self, x, y):
        """The gradient of this adds up many overlapping windows."""
        count, row = self.pick([3, 3, 14]), np.resize(x, 40)
        return sum(row[k : 41 - count + k] for k in range(count)) / count

    def spectral(self, x, y):
        """Transforms along any axes, cut or padded to lengths of every kind."""
        axes = self.rng.permutation(x.ndim)[: self.pick([1, 1, 1, 2])].tolist()
        lengths = [self.pick([x.shape[k], x.shape[k], *SIGNALS]) for k in axes]
        if x.size // math.prod(x.shape[k] for k in axes) * math.prod(lengths) > self.largest:
            lengths = [x.shape[k] for k in axes]
        name = self.pick(["fftn", "ifftn", "rfftn", "irfftn"])
        z = x if name == "rfftn" else lax.complex(x, self.fitted(y, x.shape))
        z = getattr(np.fft, name)(z, lengths, axes, self.pick(["ortho", "ortho", None]))
        return np.real(z) - 0.5 * np.imag(z)

    def convolved(self, x, y):
        signal, taps = np.resize(x, self.pick(self.extents)), np.resize(y, self.pick(SIGNALS))
        return np.convolve(signal, taps, self.pick(["full", "same", "valid"])) / len(taps)

    def waves(self, x, shape):
        """Different elements of any shape, which depend on `x`."""
        return np.sin(np.resize(x, shape) + self.rng.normal(size=shape).astype(x.dtype))

    def attended(self, x, y):
        """Scores that dwarf their operands, under masks that hide whole blocks or whole rows."""
        heads, n, m = self.pick([1, 2, 3]), self.pick([16, 21, 32]), self.pick([24, 29, 40])
        q, k, v = (self.waves(z, (heads, count, 5)) for z, count in ((x, n), (y, m), (x, m)))
        i, j = np.arange(n)[:, None], np.arange(m)
        visible = self.pick([j <= i, abs(i - j) < 6, j < self.unknown(x, 9), j + 5 < i])
        scores = q @ np.swapaxes(k, 1, 2)
        weights = self.pick([
            lambda: nn.softmax(np.where(visible, scores, -1e30)),
            lambda: nn.softmax(scores + np.where(visible | (j == 0), 0, -np.inf).astype(x.dtype)),
            lambda: nn.softmax(np.where(visible, scores, -2.0)),
            lambda: np.where(~visible, 0, np.tanh(scores)) / m,
            lambda: np.exp(scores - np.max(scores, 2, keepdims=True)) * visible / m,
        ])()  # fmt: skip
        return weights @ v

    def filtered(self, x, y):
        """A convolution and both its gradients."""
        layout = self.pick([("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
        sizes = {"N": self.pick([1, 2]), "C": 6, "H": 7, "W": self.pick([6, 19])}
        groups, taps = self.pick([1, 1, 6]), {"H": self.pick([1, 2, 3]), "W": self.pick([2, 3])}
        taps |= {"I": 6 // groups, "O": self.pick([6, 18])}
        image = self.waves(x, [sizes[axis] for axis in layout[0]])
        kernel = self.waves(y, [taps[axis] for axis in layout[1]]) / 8
        strides, dilations = ([self.pick([1, 1, 2]) for _ in "HW"] for _ in range(2))
        window = strides, self.pick(["SAME", "VALID"]), None, dilations, layout, groups
        result, pullback = funcarr.vjp(
            lambda *z: lax.conv_general_dilated(*z, *window), image, kernel
        )
        to_image, to_kernel = pullback(result)
        return to_image + np.mean(to_kernel) / 50

    def descended(self, x, y):
        """A step on some rows of a table."""
        table, rate = (
            self.waves(x, (self.pick([60, 150]), 9)),
            self.pick([0.5, -0.5, np.sum(y) / 9]),
        )
        rows = self.unknown(x, self.rng.integers(len(table) // 9, size=(2, self.pick([3, 7]))))
        loss = lambda t: np.sum(np.sin(t[rows])) + self.pick([0, np.sum(t[rows[0] + 1] ** 2)])
        return self.pick([np.add, np.subtract])(table, rate * funcarr.grad(loss)(table))

    STEPS = (
        *Generator.STEPS, *Hazards.HAZARDS, ruled, looked_up, stencils, spectral, spectral,
        convolved, user_declared, attended, attended, filtered, descended,
    )  # fmt: skip
    CONTROL = (*Generator.CONTROL, *Hazards.CONTROL, recurrent, peaked)


class Exact(Hazards):
    """Programs on any dtype and any value, of operations that must give NumPy's bits."""

    def mixed(self, a, b):
        if a.dtype == bool:
            return a ^ ~b
        return a + a - b if a.dtype.kind == "c" else a * 3 - b

    def fitted(self, x, shape):
        """`x` cut and repeated into this shape, since a mean would round."""
        x = x if x.size else np.ones((), x.dtype)
        while x.ndim > len(shape):
            x = np.take(x, -1, self.axis(x))
        x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
        for axis, (have, want) in enumerate(zip(x.shape, shape)):
            if have > want:
                x = lax.slice_in_dim(x, have - want, have, axis=axis)
            elif 1 < have < want:
                x = np.take(x, np.arange(want) % have, axis)
        return np.broadcast_to(x, shape)

    def like(self, x, model):
        return self.cast(self.fitted(x, model.shape), model.dtype)

    def cast(self, x, dtype):
        dtype = canonical_dtype(dtype)
        x = x if dtype.kind == "c" else np.real(x)
        if is_inexact(x.dtype) and dtype.kind in "iu":  # out of range, NumPy's value is undefined
            x = np.where((x >= 0) & (x < 100), x, np.zeros((), x.dtype))
        return x.astype(dtype)

    def unary(self, x, y):
        number = lambda value: np.asarray(value).astype(x.dtype)
        functions = [lambda v: self.cast(v, self.pick(DTYPES)), lambda v: v + number(0)]
        if x.dtype.kind in "fV":
            factor = self.pick([1, -1, 0, 2, 3, 0.25, 2.0**-14, -0.0, math.inf])
            functions += [np.sqrt, np.abs, np.floor, np.rint, lambda v: -np.negative(v), np.isnan]
            functions += [lambda v: v / number(factor), lambda v: v * number(factor)] * 2
            functions += [lambda v: v - v, lambda v: number(0) - v, lambda v: v / v]
        elif x.dtype.kind == "c":
            functions += [np.negative, np.conj, np.real, np.imag]
        else:
            flag = self.pick([0, 1])
            functions += [np.invert, np.abs, lambda v: v & number(flag), lambda v: v | number(flag)]
            functions += [lambda v: v * number(flag)]
        return self.pick(functions)(x)

    def binary(self, x, y):
        functions = [np.add, np.not_equal, self.mixed]
        if x.dtype.kind in "fV":
            functions += [np.subtract, np.multiply, np.divide, np.less, lambda a, b: a * b + a]
        elif x.dtype.kind in "iu":
            functions += [np.multiply, np.floor_divide, np.remainder, np.left_shift, np.fmod]
            functions += [np.right_shift, np.maximum, np.bitwise_xor, np.less_equal]
        return self.pick(functions)(x, self.like(y, x))

    def masked(self, x, y):
        other = self.like(y, x)
        return np.where(np.real(x) < np.real(other), x, other)

    def identities(self, x, y):
        """Rewrites that are tempting, side by side. Most would change some value's bits."""
        v = x if x.dtype.kind in "fV" else self.cast(x, self.pick(["f2", "f4", "f8"]))
        v = np.concatenate([v.ravel()[:20], awkward_values(self.rng, (20,), v.dtype)])
        zero, one, c = (np.asarray(k, v.dtype) for k in (0, 1, self.pick([3, 0.1, 4, 2.0**-14])))
        return np.stack([v + zero, zero - v, v * zero, v * one, v - v, v / v, v / c, v * c / c])

    def outer(self, x, y):
        return self.mixed(
            x[..., None], self.cast(self.fitted(y, (self.pick(self.extents),)), x.dtype)
        )

    def whole(self, x):
        """Integers, whose sums are exact in any order."""
        return x if x.dtype.kind in "iu" else self.cast(x, self.pick(["i4", "i8", "u1"]))

    def reduced(self, x, y):
        axes = tuple(k for k in range(x.ndim) if self.rng.random() < 0.5)
        keepdims = self.rng.random() < 0.5
        if x.dtype.kind in "fV" and self.rng.random() < 0.6:  # either zero may be the largest
            return self.pick([np.max, np.min])(x, axes, keepdims=keepdims) + np.zeros((), x.dtype)
        reduce = self.pick([np.sum, np.sum, np.prod, np.max, np.min, np.any, np.all])
        return reduce(self.whole(x), axes, keepdims=keepdims)

    def multiplied(self, a, b):
        dtype = self.pick(["i4", "i8", "f4", "f8"])  # small whole numbers add up exactly
        a, b = (self.cast(self.whole(v) % 8, dtype) for v in (a, b))
        return a @ b + 0

    def user_declared(self, x, y):
        x = self.cast(self.whole(x), "i8")
        return _larger(x + _larger(np.arange(x.shape[-1]), 2), self.like(y, x))

    def centred(self, x, y):
        x = self.whole(x)
        return x - np.sum(x, self.axis(x), keepdims=True).astype(x.dtype)

    def running(self, x, y):
        run = self.pick([lax.cumsum, lax.cumprod, lax.cummax, lax.cummin])
        return run(self.whole(x), self.axis(x), reverse=self.rng.random() < 0.5)

    def ordered(self, x, y):
        return self.pick([np.sort, np.argmax, np.argmin])(self.whole(x), self.axis(x))

    def product(self, x, y):
        x, k, n = self.whole(x), self.axis(x), self.pick(self.extents)
        if max(x.size, x.shape[k]) * n > 40 * self.largest:
            return x
        return np.tensordot(x, self.cast(self.fitted(y, (x.shape[k], n)), x.dtype), (k, 0))

    def joined(self, x, y):
        pieces = [x, self.like(y, x), self.mixed(x, x), x, x][: self.pick([2, 2, 3, 5])]
        return self.pick([np.concatenate, np.stack])(pieces, self.axis(x))

    def stencil(self, x, y):
        return self.mixed(np.roll(x, 1, self.axis(x)), np.flip(x, self.axis(x)))

    def positions(self, x, k):
        shape = self.pick([(), (2,), (self.pick(self.extents),)])
        return self.unknown(x, self.rng.integers(-x.shape[k], x.shape[k], shape))

    def scattered(self, x, y):
        k, method = self.axis(x), self.pick(["set", "set", "add", "multiply", "min", "max"])
        x, key = x if method == "set" else self.whole(x), (*[slice(None)] * k, self.positions(x, k))
        if x.size // x.shape[k] * key[-1].size > self.largest:
            return x
        return getattr(x.at[key], method)(self.like(y, x[key]))

    def window(self, x, y):
        sizes = [max(1, n // 2) for n in x.shape]
        starts = lambda: [self.unknown(x, int(self.rng.integers(-1, n + 2))) for n in x.shape]
        x = lax.dynamic_update_slice(x, lax.dynamic_slice(x, starts(), sizes), starts())
        # That is in memory of its own, so a fixed window of it can be written in place.
        firsts = [[int(self.rng.integers(n - k + 1)) for n, k in zip(x.shape, sizes)] for _ in "ab"]
        to, other = (tuple(slice(a, a + k) for a, k in zip(first, sizes)) for first in firsts)
        return x.at[to].set(self.mixed(x[to], self.pick([x[to], x[other]])))

    def scanned(self, x, y, depth):
        f, rows = self.body(depth), x[: self.pick([0, 1, 6, 6])]
        step = lambda carry, row: ((f(carry[1], row, y), self.mixed(carry[0], row)), carry[0])
        (a, b), stacked = lax.scan(step, (x[0], x[-1]), rows, reverse=self.rng.random() < 0.5)
        return self.pick([self.mixed(a, b), stacked, self.mixed(stacked, a)])

    def filled(self, x, y, depth):
        step = lambda i, a: a.at[i].set(self.mixed(a[i - 1], a[i]))
        return lax.fori_loop(1, min(len(x), 5), step, x)

    def branched(self, x, y, depth):
        return lax.cond(np.real(x.ravel()[0]) > 0, self.body(depth), self.body(depth), x, y)

    STEPS = (
        unary, binary, masked, outer, identities, binary, reduced, centred, running, ordered,
        product, joined, stencil, scattered, window, unary, unary, Generator.transposed,
        Generator.reshaped, Generator.sliced, Generator.padded, Generator.gathered,
        *Hazards.HAZARDS, user_declared,
    )  # fmt: skip
    CONTROL = (scanned, filled, branched, Generator.mapped, *Hazards.CONTROL)
