"""`funcarr.example_libraries`."""

import pickle

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, lax, random, tree
from funcarr.example_libraries import optimizers, stax
from tests.checks import close, refused
from tests.ecosystem.optim_cases import classic

# What `classic` gives with JAX 0.10.2 in double precision.
EXPECTED = {
    "sgd": [-0.0583269307, -0.0957747897, 0.400798203],
    "momentum": [-0.120029857, -0.15740188, 0.314443366],
    "nesterov": [-0.164156524, -0.201245815, 0.262319329],
    "adagrad": [-0.0333123939, -0.0708095904, 0.454522197],
    "rmsprop": [-0.585867412, -0.6016073, -0.123525567],
    "rmsprop_momentum": [-1.14930136, -1.12391114, -1.09104527],
    "adam": [-0.226659013, -0.264094006, 0.262715763],
    "adamax": [-0.133086109, -0.17065763, 0.335689793],
    "sm3": [-0.0332943683, -0.0708083664, 0.454522197],
}
KEY, IMAGES = random.key(0), np.arange(96.0).reshape(2, 4, 4, 3) % 7


@pytest.mark.parametrize("name", EXPECTED)
def test_optimisers_take_the_steps_of_jax(name):
    numpy.testing.assert_allclose(classic(optimizers, name), EXPECTED[name], 1e-7)


@pytest.mark.parametrize("name", ["adam", "adamax", "sm3"])
def test_a_state_is_the_carry_of_a_loop_and_can_be_stored(name):
    init, update, get_params = getattr(optimizers, name)(optimizers.exponential_decay(0.3, 99, 0.5))
    step = lambda i, state: update(i, tree.map(lambda x: x - 1, get_params(state)), state)
    state = lax.fori_loop(0, 300, step, init([np.zeros((2, 3), "float32")]))
    stored = pickle.dumps(optimizers.unpack_optimizer_state(state))
    (found,) = get_params(optimizers.pack_optimizer_state(pickle.loads(stored)))
    assert found.dtype == "float32"
    close(found, numpy.ones((2, 3)), 1e-2)
    with refused(TypeError, "must match"):
        update(0, {"w": found}, state)


def test_a_boundary_belongs_to_the_earlier_value():
    close(np.array(list(map(optimizers.piecewise_constant([2], [1.0, 0.5]), [2, 3]))), [1, 0.5])


def test_a_network_knows_its_shapes_and_has_gradients():
    branches = stax.parallel(stax.MaxPool((2, 2), (2, 2)), stax.Conv(2, (3, 3), (2, 2), "SAME"))
    init, apply = stax.serial(
        stax.BatchNorm(), stax.FanOut(2), branches, stax.FanInConcat(), stax.Relu,
        stax.ConvTranspose(1, (2, 2), (2, 2)), stax.Dropout(0.9), stax.Flatten,
        stax.shape_dependent(lambda shape: stax.Dense(shape[1] // 4)), stax.LogSoftmax,
    )  # fmt: skip
    shape, params = init(KEY, (-1, 4, 4, 3))
    assert shape == (-1, 4)
    close(np.exp(apply(params, IMAGES, rng=KEY)).sum(1), [1, 1])
    slopes = jit(grad(lambda params: apply(params, IMAGES, rng=KEY)[0, 0]))(params)
    assert all(np.any(x != 0) for x in tree.leaves(slopes))
    with refused(ValueError, "needs a key"):
        apply(params, IMAGES)


def test_pools_leave_out_the_padding():
    pooled = lambda pool: pool((2,), (2,), "SAME", "NCW")[1]((), -np.array([[[1.0, 2, 6]]]))[0, 0]
    found = tuple(map(pooled, (stax.MaxPool, stax.SumPool, stax.AvgPool)))
    close(found, ([-1, -6], [-3, -6], [-1.5, -6]))


def test_the_rate_of_dropout_is_what_it_keeps():
    y = stax.Dropout(0.8)[1]((), np.ones(4000), rng=KEY)
    close((np.mean(y > 0), y.mean()), (0.8, 1), 0.03)
    close(stax.Dropout(0.8, "test")[1]((), IMAGES), IMAGES)
