"""How many random patterns a perceptron can store.

For weights ±1, the replica-symmetric entropy at α patterns per weight and margin κ is

    s = extr  −q̂ (1 − q) / 2 + E log 2 cosh(z √q̂) + α E log Φ(u),        u = (z √q − κ) / √(1 − q)

and the capacity is where it vanishes (Krauth and Mézard 1989). For real weights it is where q reaches 1
(Gardner 1988).
"""

from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr
from scipy.stats import norm

from jaxmf.numerics.checks import require, require_choice

MOST_MARGIN = 5.0

# The trapezoid rule converges exponentially on these analytic integrands.
_Z = np.linspace(-10, 10, 2001)
_WEIGHTS = norm.pdf(_Z) * (_Z[1] - _Z[0])


def perceptron_capacity(margin: float = 0.0, weights: Literal["binary", "spherical"] = "binary") -> float:
    """The most patterns per weight that can all be stored with w · x / √N above `margin`.

    Args:
        margin: From 0 to 5.
        weights: `"binary"` for ±1, or `"spherical"` for real weights with |w|² = N.

    Returns:
        Patterns per weight.
    """
    require("margin", margin, lambda k: (k >= 0) & (k <= MOST_MARGIN), f"between 0 and {MOST_MARGIN:g}")
    require_choice("weights", weights, ("binary", "spherical"))
    if weights == "spherical":
        return float(1 / ((1 + margin**2) * norm.cdf(margin) + margin * norm.pdf(margin)))
    q_hat = brentq(lambda q_hat: _saddle(q_hat, margin)[1], 1e-3, 500, xtol=1e-13)
    return _saddle(q_hat, margin)[0]


def _saddle(q_hat: float, margin: float) -> tuple[float, float]:
    """α and s at the saddle point with this q̂. In that order the equations need no iteration."""
    field = np.sqrt(q_hat) * _Z
    q = _WEIGHTS @ np.tanh(field) ** 2
    u = (np.sqrt(q) * _Z - margin) / np.sqrt(1 - q)
    alpha = q_hat * (1 - q) / (_WEIGHTS @ np.exp(2 * (norm.logpdf(u) - log_ndtr(u))))
    entropy = -q_hat * (1 - q) / 2 + _WEIGHTS @ (np.logaddexp(field, -field) + alpha * log_ndtr(u))
    return float(alpha), float(entropy)
