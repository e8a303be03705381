"""More programs in the form of `programs.py`, to check that the gains carry over.

python race.py --programs more_programs.py
"""

import numpy as onp

f32 = onp.float32


def weights(rng, *shape):
    return (rng.normal(size=shape) / onp.sqrt(onp.prod(shape[:-1]))).astype(f32)


def option_greeks(lib, rng):
    np = lib.np

    def price(spot, volatility, rate, strike, time):
        spread = volatility * np.sqrt(time)
        d = (np.log(spot / strike) + (rate + volatility**2 / 2) * time) / spread
        normal = lib.special.ndtr
        return spot * normal(d) - strike * np.exp(-rate * time) * normal(d - spread)

    greeks = lib.fa.vmap(lib.fa.value_and_grad(price, (0, 1, 2)))
    return greeks, tuple(rng.uniform(0.2, 1.2, size=(5, 200_000)))


def asian_option_paths(lib, rng):
    np = lib.np

    def value(p, noise):
        def step(state, z):
            price, variance = state
            root = np.sqrt(np.maximum(variance, 1e-8) / 250)
            price = price * np.exp((p[0] - variance / 2) / 250 + root * z[0])
            return (price, variance + p[1] * (p[2] - variance) / 250 + p[3] * root * z[1]), price

        start = np.ones(noise.shape[-1])
        prices = lib.lax.scan(step, (start, p[2] * start), noise)[1]
        return np.mean(np.maximum(np.mean(prices, axis=0) - 1, 0))

    p = onp.array([0.03, 2.0, 0.04, 0.2])
    return lib.fa.value_and_grad(value), (p, rng.normal(size=(100, 2, 10_000)))


def garch_likelihood(lib, rng):
    np = lib.np

    def loss(p, returns):
        def step(variance, r):
            return p[0] + p[1] * r * r + p[2] * variance, np.log(variance) + r * r / variance

        return np.sum(lib.lax.scan(step, np.var(returns), returns)[1])

    return lib.fa.hessian(loss), (onp.array([0.1, 0.1, 0.8]), rng.normal(size=5000))


def gravity_steps(lib, rng):
    np = lib.np

    def simulate(x, v, mass):
        def step(_, state):
            d = state[0][None] - state[0][:, None]
            pull = mass * (np.sum(d * d, axis=-1) + 0.01) ** -1.5
            v = state[1] + 1e-3 * np.einsum("ij,ijk->ik", pull, d)
            return state[0] + 1e-3 * v, v

        return lib.lax.fori_loop(0, 10, step, (x, v))

    return simulate, (*rng.normal(size=(2, 400, 3)), rng.uniform(size=400))


def reaction_diffusion(lib, rng):
    np = lib.np

    def laplacian(z):
        return sum(np.roll(z, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * z

    def simulate(u, v):
        def step(_, state):
            u, v = state
            rate = u * v * v
            return u + 0.16 * laplacian(u) - rate + 0.035 * (1 - u), v + 0.08 * laplacian(
                v
            ) + rate - 0.1 * v

        return lib.lax.fori_loop(0, 50, step, (u, v))

    return simulate, tuple(rng.uniform(0, 0.5, size=(2, 300, 300)).astype(f32))


def batched_pendulums(lib, rng):
    np = lib.np

    def cost(gains, state):
        def step(s, _):
            force = np.tanh(gains @ s)
            sin, cos = np.sin(s[2]), np.cos(s[2])
            turn = 9.8 * sin - cos * force
            return s + 0.02 * np.stack([s[1], force - 0.1 * turn * cos, s[3], turn]), s @ s

        return np.mean(lib.lax.scan(step, state, None, length=50)[1])

    loss = lambda gains, states: np.mean(lib.fa.vmap(cost, (None, 0))(gains, states))
    return lib.fa.value_and_grad(loss), (rng.normal(size=4), 0.1 * rng.normal(size=(2000, 4)))


def convolutional_net(lib, rng):
    np, lax = lib.np, lib.lax

    def loss(p, images, labels):
        x = images
        for kernel in p[:2]:
            x = lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = (
                lax.reduce_window(lib.nn.relu(x), 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
                / 4
            )
        logits = lib.nn.log_softmax(x.reshape(len(x), -1) @ p[2])
        return -np.mean(logits[np.arange(len(x)), labels])

    p = [weights(rng, 3, 3, 1, 16), weights(rng, 3, 3, 16, 32), weights(rng, 7 * 7 * 32, 10)]
    images = rng.normal(size=(64, 28, 28, 1)).astype(f32)
    return lib.fa.value_and_grad(loss), (p, images, rng.integers(10, size=64))


def image_denoising(lib, rng):
    np = lib.np

    def energy(x, noisy):
        dx, dy = x[1:, :-1] - x[:-1, :-1], x[:-1, 1:] - x[:-1, :-1]
        return np.sum((x - noisy) ** 2) + np.sum(np.sqrt(np.sum(dx**2 + dy**2, axis=-1) + 1e-3))

    return lib.fa.value_and_grad(energy), tuple(rng.normal(size=(2, 512, 512, 3)).astype(f32))


def matrix_factorisation(lib, rng):
    np = lib.np

    def step(p, user, item, rating):
        def loss(p):
            guess = np.sum(p["users"][user] * p["items"][item], axis=1) + p["bias"][item]
            return np.mean((guess - rating) ** 2)

        return lib.fa.tree.map(lambda x, g: x - 0.1 * g, p, lib.fa.grad(loss)(p))

    p = {
        "users": weights(rng, 6000, 32),
        "items": weights(rng, 4000, 32),
        "bias": weights(rng, 4000),
    }
    data = rng.integers(6000, size=50_000), rng.integers(4000, size=50_000)
    return step, (p, *data, rng.normal(size=50_000).astype(f32))


def graph_network(lib, rng):
    np = lib.np

    def loss(p, x, source, target, labels):
        degree = np.ones(len(x), f32).at[target].add(1)
        scale = lib.lax.rsqrt(degree[source] * degree[target])[:, None]
        for w in p:
            x = lib.nn.relu(x) @ w
            x = x + np.zeros_like(x).at[target].add(scale * x[source])
        return -np.mean(np.take_along_axis(lib.nn.log_softmax(x), labels[:, None], axis=1))

    edges = rng.integers(5000, size=(2, 50_000))
    x, p = rng.normal(size=(5000, 64)).astype(f32), [weights(rng, 64, 32), weights(rng, 32, 7)]
    return lib.fa.value_and_grad(loss), (p, x, *edges, rng.integers(7, size=5000))


def page_rank(lib, rng):
    np = lib.np

    def ranks(start, source, target):
        share = 0.85 / np.zeros_like(start).at[source].add(1)[source]
        step = lambda _, r: np.full_like(r, 0.15 / len(r)).at[target].add(r[source] * share)
        return lib.lax.fori_loop(0, 20, step, start)

    return ranks, (onp.full(20_000, 1 / 20_000), *rng.integers(20_000, size=(2, 200_000)))


def hidden_markov_model(lib, rng):
    np = lib.np

    def loss(moves, means, y):
        moves = lib.nn.log_softmax(moves)
        step = lambda a, e: (lib.special.logsumexp(a[:, None] + moves, axis=0) + e, None)
        last, _ = lib.lax.scan(step, np.zeros(8), -0.5 * (y[:, None] - means) ** 2)
        return -lib.special.logsumexp(last)

    return lib.fa.value_and_grad(loss, (0, 1)), (
        rng.normal(size=(8, 8)),
        rng.normal(size=8),
        rng.normal(size=2000),
    )


def k_means_step(lib, rng):
    np = lib.np

    def step(centres, x):
        nearest = np.argmin(np.sum((x[:, None] - centres) ** 2, axis=-1), axis=1)
        counts = np.zeros(len(centres)).at[nearest].add(1)
        return np.zeros_like(centres).at[nearest].add(x) / np.maximum(counts, 1)[:, None]

    return step, (rng.normal(size=(20, 8)), rng.normal(size=(50_000, 8)))


def poisson_newton_step(lib, rng):
    np = lib.np

    def step(w, x, y):
        loss = lambda w: np.sum(np.exp(x @ w) - y * (x @ w) + lib.special.gammaln(y + 1))
        return w - np.linalg.solve(lib.fa.hessian(loss)(w), lib.fa.grad(loss)(w))

    data = 0.3 * rng.normal(size=(20_000, 20)), 1.0 * rng.poisson(2, size=20_000)
    return step, (0.1 * rng.normal(size=20), *data)


def sinkhorn_distance(lib, rng):
    np, logsumexp = lib.np, lib.special.logsumexp

    def distance(x, y):
        cost = np.sum((x[:, None] - y) ** 2, axis=-1)

        def step(g, _):
            f = -logsumexp(g - cost, axis=1)
            return -logsumexp(f[:, None] - cost, axis=0), np.mean(f)

        g, fs = lib.lax.scan(step, np.zeros(len(y), f32), None, length=10)
        return np.mean(g) + fs[-1]

    return lib.fa.value_and_grad(distance), tuple(rng.normal(size=(2, 300, 2)).astype(f32))


def adam_autoencoder(lib, rng):
    np, tree = lib.np, lib.fa.tree

    def loss(p, x, noise):
        h = np.tanh(x @ p[0]) @ p[1]
        mean, log_variance = h[:, :10], h[:, 10:]
        logits = np.tanh((mean + np.exp(log_variance / 2) * noise) @ p[2]) @ p[3]
        prior = np.sum(mean**2 + np.exp(log_variance) - log_variance) / 2
        return np.sum(lib.nn.softplus(logits) - x * logits) + prior

    def step(p, m, v, x, noise):
        g = lib.fa.grad(loss)(p, x, noise)
        m = tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        return tree.map(lambda p, m, v: p - 1e-3 * m / (np.sqrt(v) + 1e-8), p, m, v), m, v

    p = [weights(rng, *s) for s in [(784, 200), (200, 20), (10, 200), (200, 784)]]
    data = rng.uniform(size=(100, 784)).astype(f32), rng.normal(size=(100, 10)).astype(f32)
    return step, (p, p, [w * w + 1 for w in p], *data)


def lstm_language_model(lib, rng):
    np, sigmoid = lib.np, lib.nn.sigmoid

    def loss(p, tokens):
        def cell(state, x):
            i, f, o, g = np.split(x @ p[1] + state[0] @ p[2], 4, axis=1)
            c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            return (h, c), h

        zeros = np.zeros((tokens.shape[1], 128), f32)
        logits = lib.lax.scan(cell, (zeros, zeros), p[0][tokens[:-1]])[1] @ p[3]
        return -np.mean(np.take_along_axis(lib.nn.log_softmax(logits), tokens[1:, :, None], axis=2))

    p = [weights(rng, *s) for s in [(100, 32), (32, 512), (128, 512), (128, 100)]]
    return lib.fa.value_and_grad(loss), (p, rng.integers(100, size=(51, 32)))


def batched_least_squares(lib, rng):
    np = lib.np

    def fit(x, y):
        return np.linalg.solve(x.T @ x + np.eye(5), x.T @ y)

    return lib.fa.vmap(fit), (rng.normal(size=(5000, 30, 5)), rng.normal(size=(5000, 30)))


PROGRAMS = [
    option_greeks, asian_option_paths, garch_likelihood, gravity_steps, reaction_diffusion,
    batched_pendulums, convolutional_net, image_denoising, matrix_factorisation, graph_network,
    page_rank, hidden_markov_model, k_means_step, poisson_newton_step, sinkhorn_distance,
    adam_autoencoder, lstm_language_model, batched_least_squares,
]  # fmt: skip
