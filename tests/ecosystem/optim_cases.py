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
