"""All fixed points of one model as a curve, from which the error at any rate and the transitions are read.

Each effective noise s is a fixed point at one value of a control parameter that makes inference easier as it
grows. With E = mmse(s), q = E x² − E and I = I(x; r), the control and the entropy of the data per entry are

    Gaussian matrix     α = (Δ + E) / s             I + α H(y | ω) − E / 2s
    any spectrum        α = (1 + Δ / v) E / s       I + α H(y | ω) + [Σ log(1 + λ σ / Δ) / N
                                                        − log(1 + σ / s) − α log(1 + v / Δ)] / 2
    symmetric spike     1 / var = 1 / (s q)         I + E² / (4 var)
    rectangular spike   1 / var = 1 / (α s q_v)     I + α I_v + α E E_v / (2 var)

Here 1 / (Δ + v) is the channel's Fisher information; σ, v and λ are those of `jaxmf.theory.modes`; and the
columns see the noise var / q. The fixed point of least entropy is the Bayes-optimal one. The sources are
Barbier, Krzakala, Macris, Miolane and Zdeborová (2019), Takahashi and Kabashima (2020), and Lesieur, Krzakala
and Zdeborová (2017).
"""

from typing import Any, NamedTuple

import numpy as np

from jaxmf.theory.modes import Modes
from jaxmf.theory.tables import LOG_NOISES, InputTable, OutputTable, interpolate

# Points between two tabulated ones, so that straight lines between them err by about 1e-5.
_FINE = np.linspace(LOG_NOISES[0], LOG_NOISES[-1], 16 * (len(LOG_NOISES) - 1) + 1)
# A smaller rise of the log of the control is rounding, and no transition.
_LEAST_RISE = 1e-5


class Curve:
    """The fixed points in order of rising error.

    Attributes:
        control: The value of the control parameter at which each is a fixed point.
        entropy: The entropy of the data there.
        slopes: The entropy's derivative in the control, at the two ends of the curve.
        values: Positive quantities at each point, by name.
        is_exact: Whether the entropy of exact recovery is −∞, as through a noiseless continuous channel.
    """

    def __init__(
        self,
        control: np.ndarray,
        entropy: np.ndarray,
        slopes: np.ndarray,
        is_exact: bool,
        **values: np.ndarray,
    ) -> None:
        rows = np.stack([entropy, *np.log(np.maximum([control, *values.values()], 1e-300))])
        self.entropy, *logs = interpolate(_FINE, LOG_NOISES, rows)
        self.control, self.values = np.exp(logs[0]), dict(zip(values, np.exp(logs[1:]), strict=True))
        self.slopes, self.is_exact = slopes[[0, -1]], is_exact

    def reached(self, control: np.ndarray) -> dict[str, np.ndarray]:
        """`values` at the first fixed point that state evolution meets from the uninformed start."""
        passed = np.maximum.accumulate(self.control[::-1])
        count = np.searchsorted(passed, control)
        after, before = -1 - np.minimum(count, len(passed) - 1), -1 - np.maximum(count - 1, 0)
        gap = self.control[after] - self.control[before]
        share = (control - self.control[before]) / np.where(gap == 0, np.inf, gap)
        return {name: x[before] + share * (x[after] - x[before]) for name, x in self.values.items()}

    @property
    def weak(self) -> float:
        """Where the blind fixed point turns unstable; NaN if there is none, or it never does."""
        return self.control[-1] if abs(np.log(self.control[-1] / self.control[-64])) < 0.05 else np.nan

    def first_order(self) -> tuple[float, float]:
        """The information and algorithmic thresholds of the last jump; NaN if there is none."""
        control = self.control
        risen = control > np.fmin.accumulate(control) * (1 + _LEAST_RISE)
        if not risen.any():
            # Exact recovery may also be reached without a jump.
            return (control[0],) * 2 if self.is_exact and control[0] < 1.001 * control[64] else (np.nan,) * 2
        peak = np.argmax(np.where(risen, control, 0))
        trough = np.nanargmin(control[:peak])
        spinodal, algorithmic = control[trough], control[peak]
        never = peak == len(control) - 1 and np.isnan(self.weak)
        if self.is_exact and control[0] <= 1.01 * spinodal + 1e-6:
            return spinodal, np.nan if never else algorithmic
        rates = np.sort(control[trough : peak + 1])
        lead = self._branch(rates, slice(peak, None)) - self._branch(rates, slice(trough + 1))
        tie = np.interp(0, np.maximum.accumulate(lead), rates) if np.isfinite(lead).all() else np.nan
        return tie, np.nan if never else algorithmic

    def _branch(self, rates: np.ndarray, part: slice) -> np.ndarray:
        """The entropy along a stable stretch. Exact recovery and the blind guess go on beyond it."""
        control, entropy = self.control[part][::-1], self.entropy[part][::-1]
        stable = ~(control < np.fmax.accumulate(control))
        control, entropy = control[stable], entropy[stable]
        beyond = rates - np.clip(rates, control[0], control[-1])
        return np.interp(rates, control, entropy) + beyond * np.where(beyond > 0, *self.slopes)


class Spectrum(NamedTuple):
    """The law of the nonzero squared singular values: `squares` of mean 1, with their `weights`."""

    squares: Any
    weights: Any

    def modes(self, alpha: Any) -> Modes:
        """Those of a matrix whose entries have variance 1 / N, at this rate; `alpha` may have an axis."""
        xp, each = alpha.__array_namespace__(), (slice(None), *[None] * alpha.ndim)
        squares = self.squares[each] * xp.maximum(alpha, 1)
        return Modes.of(squares, self.weights[each], alpha, 1, xp.minimum(alpha, 1))


def glm_curve(inputs: InputTable, outputs: OutputTable, spectrum: Spectrum | None = None) -> Curve:
    """The curve over α of a generalized linear model, on a Gaussian matrix or one with this spectrum."""
    noise, mse, overlap, information, _ = inputs
    delta, doubt, error = outputs.at(overlap, mse)
    if spectrum is None:
        alpha = (delta + mse) / noise
        entropy = information + alpha * doubt - mse / (2 * noise)
    else:
        doubt, alpha, linear = _through_spectrum(inputs, outputs, spectrum)
        entropy = information + alpha * doubt + linear
    is_exact = bool(outputs.rows[0, 0] > np.log(0.01))
    return Curve(alpha, entropy, doubt, is_exact, mse=mse, overlap=overlap, generalization_error=error)


def _through_spectrum(inputs: InputTable, outputs: OutputTable, spectrum: Spectrum) -> tuple[np.ndarray, ...]:
    """H(y | ω), α and the linear stage's entropy, by bisection on log(v / q)."""
    noise, mse, overlap, _, power = inputs
    seen = np.minimum(mse / noise, 1 - 1e-15)
    sigma = mse / (1 - seen)
    spared = np.maximum(np.where(seen < 0.5, (overlap - seen * power) / (1 - seen), power - sigma), 0)
    low, high = np.full_like(noise, -170), np.full_like(noise, 40)
    for _ in range(42):
        middle = (low + high) / 2
        v, q = power / (1 + np.exp(-middle)), power / (1 + np.exp(middle))
        delta, doubt, _ = outputs.at(q, v)
        alpha = seen * (1 + delta / v)
        modes = spectrum.modes(alpha)
        _, passed_v, passed_q = modes.passed_on(sigma, delta, spared)
        above = passed_v * q > passed_q * v
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    linear = (
        modes.over_columns(np.log1p(modes.squares * sigma / delta))
        - alpha * np.log1p(v / delta)
        + np.log1p(-seen)
    )
    return doubt, alpha, linear / 2


def _at(table: InputTable, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The MSE, the overlap and the information at any noise."""
    rows = np.stack([np.log(table.mse), np.log(table.overlap), table.information])
    mse, overlap, information = interpolate(np.log(noise), np.log(table.noise), rows)
    return np.exp(mse), np.exp(overlap), information


def spike_curve(factors: list[InputTable], alpha: float) -> Curve:
    """The curve over 1 / var of a symmetric spike, or of one with two factors and α columns per row."""
    noise, mse, overlap, information, power = factors[0]
    if len(factors) == 1:
        control, slopes = 1 / (noise * overlap), (power**2 - overlap**2) / 4
        entropy = information + control * mse**2 / 4
    else:
        columns = factors[1]
        known = np.log(columns.noise / columns.overlap), np.log(columns.noise)
        column_noise = np.exp(interpolate(np.log(alpha * noise / overlap), *known))
        column_mse, column_overlap, column_information = _at(columns, column_noise)
        control, slopes = (
            1 / (column_noise * overlap),
            alpha * (power * columns.power - overlap * column_overlap) / 2,
        )
        entropy = information + alpha * (column_information + control * mse * column_mse / 2)
    return Curve(control, entropy, slopes, False, mse=mse, overlap=overlap)
