"""Time the gradient of an adaptive ODE fit beside `jax.experimental.ode.odeint`.

    python ode.py [--rounds 7]

Both sides are compiled, in float64, with the default tolerances, and take turns. Each gradient is
first checked against central differences of SciPy's solution. Above 1, funcarr is faster.
"""

import argparse
import statistics
import time

import jax
import jax.experimental.ode
import numpy as onp
from scipy.integrate import solve_ivp

import funcarr
import funcarr.experimental.ode

jax.config.update("jax_enable_x64", True)


def predators(np, y, t, k):
    return np.stack([k[0] * y[0] - k[1] * y[0] * y[1], k[3] * y[0] * y[1] - k[2] * y[1]])


def pendulum(np, y, t, k):
    return np.stack([y[1], k[2] * np.cos(t) - k[0] * np.sin(y[0]) - k[1] * y[1]])


def epidemic(np, y, t, k):
    infected, ill, recovered = k[0] * y[0] * y[2], k[1] * y[1], k[2] * y[2]
    return np.stack([-infected, infected - ill, ill - recovered, recovered])


# The equation, its first state, its parameters, and the times of the observations.
SYSTEMS = [
    (predators, [1.0, 1.0], [1.5, 1.0, 3.0, 1.0], onp.linspace(0, 10, 50)),
    (pendulum, [1.0, 0.0], [4.0, 0.3, 0.5], onp.linspace(0, 20, 20)),
    (epidemic, [0.99, 0.01, 0.0, 0.0], [0.5, 0.2, 0.1], onp.linspace(0, 100, 101)),
]


def reference(system, y0, k, times):
    options = {"method": "DOP853", "t_eval": times, "rtol": 1e-12, "atol": 1e-13}
    return solve_ivp(lambda t, y: system(onp, y, t, k), times[[0, -1]], y0, **options).y.T


def differences(system, y0, k, times, data, step=1e-6):
    loss = lambda k: onp.sum((reference(system, y0, k, times) - data) ** 2)
    return [(loss(k + d) - loss(k - d)) / (2 * step) for d in step * onp.eye(len(k))]


def gradient(library, system, y0, times, data):
    np, odeint = library.numpy, library.experimental.ode.odeint

    def loss(k):
        states = odeint(lambda y, t, k: system(np, y, t, k), np.array(y0), np.array(times), k)
        return np.sum((states - data) ** 2)

    return library.jit(library.grad(loss))


def seconds(library, function, k, calls=50):
    k = library.numpy.asarray(k)
    start = time.perf_counter()
    for _ in range(calls):
        function(k).block_until_ready()
    return (time.perf_counter() - start) / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print(f"{'system':10} {'funcarr µs':>11} {'JAX µs':>9} {'ratio':>6}  relative errors")
    for system, y0, truth, times in SYSTEMS:
        data, k = reference(system, y0, truth, times), 1.1 * onp.array(truth)
        expected = differences(system, y0, k, times, data)
        sides = [(lib, gradient(lib, system, y0, times, data)) for lib in (funcarr, jax)]
        errors = [onp.max(abs(onp.asarray(f(k)) / expected - 1)) for _, f in sides]
        assert errors[0] < 1e-5, errors
        timings = [[seconds(*side, k) for side in sides] for _ in range(rounds)]
        ours, theirs = (1e6 * statistics.median(column) for column in zip(*timings))
        figures = f"{ours:11.0f} {theirs:9.0f} {theirs / ours:6.1f}"
        print(f"{system.__name__:10} {figures}  {errors[0]:.0e}, {errors[1]:.0e}")


if __name__ == "__main__":
    main()
