"""`funcarr.optim`."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, lax, optim, tree
from tests.checks import close, refused
from tests.ecosystem.optim_cases import OPTIMIZERS, START, results

# What `results` gives with optax 0.2.9 in double precision.
EXPECTED = {
    "sgd": [0.649210179, -0.90371745, 0.363635071],
    "momentum": [0.183027017, 1.02709023, 0.189642492],
    "nesterov": [0.344766131, 0.436364221, 0.238711697],
    "adam": [0.613067969, -1.60654926, 0.121434551],
    "nadam": [0.568723422, -1.55388529, 0.0463115226],
    "adamw": [0.462525194, -1.2758576, 0.105313266],
    "scheduled decay": [0.527746756, -1.42827701, 0.0642216558],
    "rmsprop": [0.661641494, -1.33956989, 0.356613942],
    "centered": [0.55503881, -0.958977948, 0.318499502],
    "adagrad": [0.757924135, -1.74304926, 0.28339046],
    "lion": [0.599660056, -1.59926012, 0.099860026],
    "clipped": [0.444489542, -0.469997127, 0.274923861],
    "partition": [0.611424009, -1.6065091, 0.5],
    "polynomial": [1.0, 1.0, 0.65, 0.25, 0.2, 0.2],
    "cosine": [0.0, 0.5, 1.0, 0.325, 0.119301948, 0.1],
    "exponential": [0.0, 1.0, 1.0, 0.5, 0.5, 0.3],
    "piecewise": [1.0, 1.0, 0.5, 0.5, 0.05, 0.05],
    "constant": [0.0, 0.333333333, 0.666666667, 1.0, 1.0, 1.0],
    "l2": [2.625, 802.5],
    "huber": [2.5, 61.25],
    "log_cosh": [2.86322384, 40.6318556],
    "hinge": [1.5, 42.0],
    "sigmoid": [1.33592602, 40.8200752],
    "softmax": [0.312340996, 38.7333333],
    "integer": [0.0956743294, 40.0],
    "where": [0.0956743294, 0.126928011],
    "average": [3.15052079, 23.4857004],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_results_are_those_of_optax(name):
    numpy.testing.assert_allclose(results(optim, name), EXPECTED[name], 1e-6)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_single_precision_stays_single(name):
    optimizer, params = OPTIMIZERS[name](optim), tree.map(np.float32, START)
    state = optimizer.init(params)
    types = lambda x: tree.map(lambda leaf: leaf.type, x)
    assert types(optimizer.update(params, state, params)) == types((params, state))


def test_a_training_loop_compiles_and_has_a_derivative(run):
    def trained(rate):
        optimizer = optim.sgd(rate, momentum=0.5)

        def step(_, carry):
            updates, state = optimizer.update(*carry)
            return optim.apply_updates(carry[0], updates), state

        return lax.fori_loop(0, 2, step, (np.ones(()), optimizer.init(1.0)))[0]

    close(run(grad(trained))(0.1), -2.3)  # of (1 - rate)**2 - rate / 2


def test_a_zero_gradient_is_clipped_to_zero():
    clipped = lambda x: optim.clip_by_global_norm(1.0).update(x, ())[0].sum()
    close((clipped(np.zeros(2)), grad(clipped)(np.zeros(2))), (0, [1, 1]))


def test_an_impossible_class_costs_nothing():
    loss = lambda x: optim.softmax_cross_entropy(x, np.array([1.0, 0.0, 0.0]))
    logits = np.array([0.0, 0.0, -np.inf])
    close((loss(logits), grad(loss)(logits)), (numpy.log(2), [-0.5, 0.5, 0]))


def test_mistakes():
    with refused(ValueError, "needs params"):
        optim.adamw(0.1).update(START, optim.adamw(0.1).init(START))
    with refused(ValueError, "(3, 1) and (3,)"):
        optim.l2_loss(np.ones((3, 1)), np.ones(3))
