"""Log-probabilities and log tails in mpmath, from their textbook formulas."""

import functools

import mpmath

mp = mpmath.mp.clone()
mp.dps = 120
G, log, log1p, exp = mp.loggamma, mp.log, mp.log1p, mp.exp


def betaln(a, b):
    return G(a) + G(b) - G(a + b)


def log_choose(n, k):
    return G(n + 1) - G(k + 1) - G(n - k + 1)


def _fraction(term):
    """1 / (1 + term(1) / (1 + term(2) / ...)), deepened until it settles."""
    depth, last = 32, None
    while True:
        value = 1 / functools.reduce(lambda f, n: 1 + term(n) / f, range(depth, 0, -1), mp.one)
        if last and abs(value / last - 1) < 1e-90:
            return value
        depth, last = 2 * depth, value


def _both(smaller, is_lower):
    return (smaller, log1p(-exp(smaller)))[:: 1 if is_lower else -1]


def gamma_tails(x, a):
    """DLMF 8.9.1 and 8.9.2."""
    front = a * log(x) - x - G(a)
    if x < a + 20:
        top = lambda n: -(a + n // 2) if n % 2 else n // 2
        fraction = _fraction(lambda n: top(n) * x / (a + n - 1) / (a + n))
        return _both(front + log(fraction / a), True)
    fraction = _fraction(lambda n: ((n + 1) // 2 - n % 2 * a) / x)
    return _both(front + log(fraction / x), False)


def beta_tails(x, a, b, y=None):
    """DLMF 8.17.22."""
    y = 1 - x if y is None else y
    is_lower = x * (b + 1) < y * (a + 1)
    x, y, a, b = (x, y, a, b) if is_lower else (y, x, b, a)
    top = lambda m, odd: -(a + m) * (a + b + m) if odd else m * (b - m)
    fraction = _fraction(lambda n: top(*divmod(n, 2)) * x / (a + n - 1) / (a + n))
    return _both(a * log(x) + b * log(y) - betaln(a, b) + log(fraction / a), is_lower)


def _symmetric(log_both_tails):
    return lambda x, *shapes: _both(log_both_tails(x, *shapes) - log(2), x < 0)


def _normal_mass(a, b):
    return mp.ncdf(b) - mp.ncdf(a) if a + b < 0 else mp.ncdf(-a) - mp.ncdf(-b)


def _truncnorm_tails(x, a, b):
    below, above = _normal_mass(a, x), _normal_mass(x, b)
    return -log1p(above / below), -log1p(below / above)


def _student(x, df):
    return -(df + 1) / 2 * log1p(x * x / df) - log(df) / 2 - betaln(df / 2, 0.5)


def _student_tails(x, df):
    return beta_tails(df / (df + x * x), df / 2, 0.5, 1 / (1 + df / x**2))[0]


DENSITIES = {
    "poisson": lambda k, mu: k * log(mu) - mu - G(k + 1),
    "binom": lambda k, n, p: log_choose(n, k) + k * log(p) + (n - k) * log1p(-p),
    "nbinom": lambda k, n, p: log_choose(k + n - 1, k) + n * log(p) + k * log1p(-p),
    "betabinom": lambda k, n, a, b: log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b),
    "geom": lambda k, p: (k - 1) * log1p(-p) + log(p),
    "gamma": lambda x, a: (a - 1) * log(x) - x - G(a),
    "chi2": lambda x, df: DENSITIES["gamma"](x / 2, df / 2) - log(2),
    "beta": lambda x, a, b: (a - 1) * log(x) + (b - 1) * log1p(-x) - betaln(a, b),
    "t": _student,
    "cauchy": lambda x: -log1p(x * x) - log(mp.pi),
    "logistic": lambda x: -2 * log(2 * mp.cosh(x / 2)),
    "lognorm": lambda x, s: -((log(x) / s) ** 2) / 2 - log(x * s) - log(2 * mp.pi) / 2,
    "pareto": lambda x, b: log(b) - (b + 1) * log(x),
    "gennorm": lambda x, beta: -(abs(x) ** beta) - G(1 + 1 / beta) - log(2),
    "truncnorm": lambda x, a, b: log(mp.npdf(x) / _normal_mass(a, b)),
    "vonmises": lambda x, kappa: kappa * mp.cos(x) - log(2 * mp.pi * mp.besseli(0, kappa)),
}
TAILS = {
    "gamma": gamma_tails,
    "chi2": lambda x, df: gamma_tails(x / 2, df / 2),
    "poisson": lambda k, mu: gamma_tails(mu, k + 1)[::-1],
    "beta": beta_tails,
    "binom": lambda k, n, p: beta_tails(p, k + 1, n - k)[::-1],
    "nbinom": lambda k, n, p: beta_tails(p, n, k + 1),
    "geom": lambda k, p: _both(k * log1p(-p), False),
    "t": _symmetric(_student_tails),
    "gennorm": _symmetric(lambda x, beta: gamma_tails(abs(x) ** beta, 1 / beta)[1]),
    "cauchy": _symmetric(lambda x: log(2 * mp.atan(1 / abs(x)) / mp.pi)),
    "laplace": _symmetric(lambda x: -abs(x)),
    "logistic": lambda x: (-log1p(exp(-x)), -log1p(exp(x))),
    "norm": _symmetric(lambda x: log(2 * mp.ncdf(-abs(x)))),
    "lognorm": lambda x, s: TAILS["norm"](log(x) / s),
    "expon": lambda x: (log(-mp.expm1(-x)) if x < 1 else log1p(-exp(-x)), -x),
    "pareto": lambda x, b: TAILS["expon"](b * log(x)),
    "gumbel_r": lambda x: TAILS["expon"](exp(-x))[::-1],
    "truncnorm": _truncnorm_tails,
}  # fmt: skip


def reference(family, name):
    if name in ("logpdf", "logpmf"):
        return DENSITIES[family]
    return lambda *args: TAILS[family](*args)[name == "logsf"]


def derivatives(function, args, position):
    """The value, and by central differences the first two derivatives in one argument."""
    args = [mp.mpf(float(x)) for x in args]
    step = abs(args[position]) * mp.mpf(10) ** -30
    moved = lambda k: [x + k * step * (j == position) for j, x in enumerate(args)]
    left, middle, right = (function(*moved(k)) for k in (-1, 0, 1))
    return middle, (right - left) / (2 * step), (right - 2 * middle + left) / step**2
