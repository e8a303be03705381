import numpy as np
import scipy.special

from tests.functions.table import row, uniform

REAL, SINGLE = uniform(5), uniform(5, dtype=np.float32)
POSITIVE, SHAPE = uniform(5, low=0.3, high=6), uniform(2, 1, low=0.5, high=4)
UNIT = uniform(5, low=0.05, high=0.95)
COMPLEX = uniform(5, dtype=complex)
COUNTS = np.array([-1, 0, 1, 4, 9])


def special(name, *args, **kwargs):
    return row(f"scipy.special.{name}", *args, **kwargs)


def bessel_jn(z, v):
    return np.stack([scipy.special.jv(order, z) for order in range(v + 1)])


ON_THE_LINE = (
    "erf erfc erfcx ndtr log_ndtr dawsn gamma gammaln gammasgn digamma i0 i1 i0e i1e expi fresnel "
    "sici expit log_expit softmax log_softmax logsumexp"
)
ROWS = [
    row("scipy.special.sph_harm_y", np.arange(5)[:, None], np.arange(-3, 4), *uniform(2, 7)),
    *(special(name, 3 * REAL) for name in ON_THE_LINE.split()),
    *(special(name, POSITIVE) for name in ("exp1", "spence", "entr", "factorial")),
    *(special(name, UNIT) for name in ("erfinv", "ndtri", "logit")),
    *(special(name, COMPLEX) for name in ("erf", "wofz", "loggamma", "lambertw")),
    *(special(name, SINGLE) for name in ("erf", "gammaln", "spence")),
    *(
        special(name, POSITIVE, SHAPE)
        for name in (
            *("beta", "betaln", "poch", "gammainc", "gammaincc", "owens_t", "xlogy", "xlog1py"),
            *("rel_entr", "kl_div"),
        )
    ),
    *(special(name, SHAPE, POSITIVE, UNIT) for name in ("betainc", "betaincc")),
    *(special(name, POSITIVE, REAL) for name in ("boxcox", "boxcox1p")),
    *(special(name, 1.3, POSITIVE) for name in ("jv", "yv", "iv", "ive", "kv", "kve")),
    special("hyp1f1", SHAPE, POSITIVE, 3 * REAL),
    special("hyp2f1", SHAPE, UNIT, POSITIVE, REAL - 1.2),
    special("polygamma", 1, POSITIVE),
    special("polygamma", COUNTS + 1, POSITIVE),
    special("expn", COUNTS + 1, POSITIVE),
    special("zeta", POSITIVE),
    special("zeta", POSITIVE + 1, SHAPE),
    special("lambertw", -UNIT / 3, k=-1),
    special("multigammaln", POSITIVE + 1, 3),
    special("bessel_jn", REAL, v=3, reference=bessel_jn),
    special("factorial", COUNTS),
    special("comb", 5, COUNTS),
    special("comb", COUNTS, 2, repetition=True),
    special("bernoulli", 6),
]
