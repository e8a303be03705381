"""`funcarr.optim`."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, lax, optim, tree, vmap
from tests.checks import close, refused
from tests.ecosystem.optim_cases import OPTIMIZERS, SEARCHES, START, results, searched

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
    "gathered": [0.801360284, -1.80072721, 0.300849427],
    "summed": [0.951110996, -1.71683284, 0.485083744],
    "injected": [0.697229965, -1.6866603, 0.184646739],
    "if finite": [0.183027017, 1.02709023, 0.189642492],
    "lbfgs": [0.577298897, -0.99278912, 0.309797999],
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
SEARCHED = {
    "zoom": [0.271450674, 0.250115516, 0.524577826],
    "keep": [0.0877858025, 0.0877688361, 0.338748472],
    "short": [0.0502980209, 0.0413054997, 0.226247439],
    "growing": [0.565606622, 0.586788824, 0.759227575],
    "backtracking": [0.132801013, 0.124825967, 0.365650981],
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


@pytest.mark.parametrize("name", SEARCHES)
def test_line_searches_take_the_steps_of_optax(name):
    numpy.testing.assert_allclose(searched(optim, name, jit), SEARCHED[name], 1e-6)


def test_lbfgs_runs_in_a_batched_loop_and_backs_away_from_nan():
    def fitted(target):
        f, optimizer = lambda x: x - target * np.log(x), optim.lbfgs()

        def step(carry):
            x, state = carry
            y, slope = optim.value_and_grad_from_state(f)(x, state=state)
            change, state = optimizer.update(slope, state, x, value=y, grad=slope, value_fn=f)
            return optim.apply_updates(x, change), state

        def goes_on(carry):
            count, slope = optim.tree.get(carry[1], "count"), optim.tree.get(carry[1], "grad")
            return (count == 0) | ((count < 50) & (optim.tree.norm(slope) > 1e-4))

        return lax.while_loop(goes_on, step, (np.float32(0.5), optimizer.init(np.float32(0))))[0]

    targets = np.array([0.01, 7.0], "float32")
    found = jit(vmap(fitted))(targets)
    assert found.dtype == targets.dtype
    close(found, targets, 1e-3)


def moves(optimizer, gradients):
    step = lambda state, gradient: optimizer.update(gradient, state)[::-1]
    return lax.scan(step, optimizer.init(0.0), np.array(gradients))


def test_bad_gradients_are_passed_over_until_there_are_too_many():
    state, steps = moves(optim.apply_if_finite(optim.trace(1.0), 1), [1, np.nan, 2, np.inf, np.inf])
    close((steps, state[:3]), ([1, 0, 3, 0, np.inf], (2, False, 3)))
    optimizer = optim.MultiSteps(optim.identity(), 2, True, optim.skip_not_finite)
    state, steps = moves(optimizer, [1, np.nan, 2, np.inf])
    close((steps, optimizer.has_updated(state)), ([0, 0, 1.5, 0], True))


def test_fields_of_a_state_are_found_by_name():
    optimizer = optim.chain(optim.clip(9.0), optim.inject_hyperparams(optim.adam)(0.1))
    state = optim.tree.set(optimizer.init(START), learning_rate=2.0)
    close(optimizer.update(START, state)[0], {"w": [-2, 2], "b": -2}, 1e-6)
    assert optim.tree.get(state, "ScaleByAdamState").count == 0
    with pytest.raises(KeyError, match="2 values"):
        optim.tree.get(state, "count")
    with pytest.raises(KeyError, match="rate"):
        optim.tree.set(state, rate=1.0)
    close((optim.tree.norm(START, 1), optim.tree.norm(START, np.inf)), (3.5, 2))
