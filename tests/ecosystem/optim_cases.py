"""Optimisers, schedules and losses, as functions of a library with optax's names."""

import numpy as np

START = {"w": np.array([1.0, -2.0]), "b": np.array(0.5)}
LOGITS, LABELS = np.array([[0.5, -1.0, 3.0], [40.0, 0.0, -2.0]]), np.array([2, 1])
HOT = np.eye(3)[LABELS]

OPTIMIZERS = {
    "sgd": lambda o: o.sgd(0.1),
    "momentum": lambda o: o.sgd(0.1, 0.9),
    "nesterov": lambda o: o.sgd(o.linear_schedule(0.1, 0.0, 5), 0.9, True),
    "adam": lambda o: o.adam(0.1, eps_root=0.01),
    "nadam": lambda o: o.adam(0.1, nesterov=True),
    "adamw": lambda o: o.adamw(0.1, weight_decay=0.5, mask={"w": True, "b": False}),
    "scheduled decay": lambda o: o.adamw(0.1, weight_decay=o.linear_schedule(0.5, 0.0, 3)),
    "rmsprop": lambda o: o.rmsprop(0.1, eps=0.1, initial_scale=1.0),
    "centered": lambda o: o.rmsprop(0.1, 0.8, 0.1, 1.0, False, True, 0.5, True, True),
    "adagrad": lambda o: o.adagrad(0.1),
    "lion": lambda o: o.lion(0.1),
    "clipped": lambda o: o.chain(
        o.clip(5.0), o.clip_by_global_norm(3.0), o.ema(0.5), o.scale(-0.2)
    ),
    "partition": lambda o: o.partition({0: o.adam(0.1), 1: o.set_to_zero()}, {"w": 0, "b": 1}),
    "gathered": lambda o: o.MultiSteps(o.adam(0.1), 2),
    "summed": lambda o: o.MultiSteps(o.sgd(0.01), lambda steps: 1 + 2 * steps, False),
    "injected": lambda o: o.inject_hyperparams(o.adam)(0.1, o.linear_schedule(0.9, 0.5, 3)),
    "if finite": lambda o: o.apply_if_finite(o.sgd(0.1, 0.9), 1),
    "lbfgs": lambda o: o.lbfgs(0.5, 2, linesearch=None),
}
SEARCHES = {
    "zoom": lambda o: o.lbfgs(),
    "keep": lambda o: o.chain(o.sgd(1.0), o.scale_by_zoom_linesearch(12, curv_rtol=0.1)),
    "short": lambda o: o.lbfgs(linesearch=o.scale_by_zoom_linesearch(2, 0.5)),
    "growing": lambda o: o.chain(o.sgd(1e-5), o.scale_by_zoom_linesearch(20, curv_rtol=0.01)),
    "backtracking": lambda o: o.lbfgs(
        linesearch=o.scale_by_backtracking_linesearch(20, store_grad=True)
    ),
}
SCHEDULES = {
    "polynomial": lambda o: o.polynomial_schedule(1.0, 0.2, 2, 4, 1),
    "cosine": lambda o: o.warmup_cosine_decay_schedule(0.0, 1.0, 2, 6, 0.1, 2.0),
    "exponential": lambda o: o.warmup_exponential_decay_schedule(0.0, 1.0, 1, 2, 0.5, 1, True, 0.3),
    "piecewise": lambda o: o.piecewise_constant_schedule(1.0, {2: 0.5, 5: 0.1}),
    "constant": lambda o: o.warmup_constant_schedule(0.0, 1.0, 3),
}
LOSSES = {
    "l2": lambda o: o.l2_loss(LOGITS, HOT),
    "huber": lambda o: o.huber_loss(LOGITS, HOT, delta=1.5),
    "log_cosh": lambda o: o.log_cosh(LOGITS),
    "hinge": lambda o: o.hinge_loss(LOGITS, 2 * HOT - 1),
    "sigmoid": lambda o: o.sigmoid_binary_cross_entropy(LOGITS, HOT),
    "softmax": lambda o: o.softmax_cross_entropy(LOGITS, o.smooth_labels(HOT, 0.1)),
    "integer": lambda o: o.softmax_cross_entropy_with_integer_labels(LOGITS, LABELS),
    "where": lambda o: o.softmax_cross_entropy_with_integer_labels(LOGITS, LABELS, -1, LOGITS < 9),
    "average": lambda o: o.incremental_update(LOGITS, HOT, 0.25) * o.global_norm(START),
}


def valley(x, steepness):
    return (1 - x["b"]) ** 2 + steepness * ((x["w"] - x["b"] ** 2) ** 2).sum()


def searched(library, name, jit, start=START):
    optimizer, evaluate = SEARCHES[name](library), library.value_and_grad_from_state(valley)

    @jit
    def step(x, state):
        value, gradient = evaluate(x, state=state, steepness=20)
        extra = {"value": value, "grad": gradient, "value_fn": valley, "steepness": 20}
        updates, state = optimizer.update(gradient, state, x, **extra)
        return library.apply_updates(x, updates), state

    x, state = start, optimizer.init(start)
    for _ in range(8):
        x, state = step(x, state)
    return np.append(x["w"], x["b"])


def classic(library, name):
    """An optimiser of `example_libraries`, from a step number that is not 0."""
    size = library.inverse_time_decay(0.1, 2, 0.5, staircase=True)
    options = {"momentum": [0.8], "nesterov": [0.8], "adamax": [0.8, 0.9, 0.1]}.get(name, [])
    init, update, get_params = getattr(library, name)(size, *options)
    state = init({"w": LOGITS / 40, "b": START["b"]})
    for i in range(1, 5):
        state = update(i, {key: x**3 + 0.25 for key, x in get_params(state).items()}, state)
    return np.append(get_params(state)["w"][0, :2], get_params(state)["b"])


def results(library, name):
    if name in LOSSES:
        return np.asarray(LOSSES[name](library)).reshape(2, -1).sum(1)
    if name in SCHEDULES:
        return [float(SCHEDULES[name](library)(count)) for count in (0, 1, 2, 4, 5, 9)]
    optimizer, params = OPTIMIZERS[name](library), START
    state = optimizer.init(params)
    for _ in range(4):
        gradient = {key: np.asarray(x**3 + 0.25) for key, x in params.items()}
        updates, state = optimizer.update(gradient, state, params)
        params = library.apply_updates(params, updates)
    return np.append(params["w"], params["b"])
