"""What one call of a tiny jitted function costs on funcarr, beside JAX alone.

    python jax_calls.py

The sides take turns, and each time is the best of their turns. Above 1, funcarr is slower.
"""

import timeit

import jax
import jax.numpy as jnp

import funcarr.jax

TURNS, CALLS = 7, 2000


def affine(x):
    return 2 * x + 1


def chain(x):
    for _ in range(6):
        x = jnp.sin(x) * x
    return x


def loop(x):
    return jax.lax.fori_loop(0, 3, lambda _, y: y * x, x)


def microseconds(function):
    x = jnp.ones(3)
    call = lambda: function(x).block_until_ready()
    return min(timeit.repeat(call, number=CALLS, repeat=3)) / CALLS * 1e6


def turn(function):
    alone, own = microseconds(jax.jit(function)), microseconds(funcarr.jax.jit(function))
    funcarr.jax.install()
    installed = microseconds(jax.jit(function))
    funcarr.jax.uninstall()
    return alone, installed, own


def main():
    print(f"{'µs':10}{'JAX':>8}{'install':>10}{'ratio':>7}{'funcarr.jax.jit':>18}{'ratio':>7}")
    for function in affine, jnp.negative, chain, loop:
        alone, installed, own = map(min, zip(*(turn(function) for _ in range(TURNS))))
        print(
            f"{function.__name__:10}{alone:8.1f}{installed:10.1f}{installed / alone:7.2f}"
            f"{own:18.1f}{own / alone:7.2f}"
        )


if __name__ == "__main__":
    main()
