"""The average over priors that run from sparse to dense, each weighted by its evidence.

Every entry of x has a small Gaussian part of variance h σ², and a few have a large effect as well (Zhou,
Carbonetto and Stephens, 2013). In a basis where F Fᴴ is diagonal with entries e, the small parts are noise
of variance σ² (1 + h e), which leaves a problem for `Effects`. With Ω = (1 + h F Fᴴ)⁻¹ and large effects s,

    x | s ~ N(s + h Fᴴ Ω (y − F s),  σ² h (1 − h Fᴴ Ω F)).
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from jaxmf.numerics.arrays import abs2
from jaxmf.problems.recovery.effects import Effects, Problem, Support, likeliest_support

# The values of h are this far apart, or further if there would be more of them than this.
RUNG_RATIO, MOST_RUNGS = 2.5, 16
# The descent ends at a log-evidence this far under the best, and a lighter rung is left out of the average.
HOPELESS, LIGHT = 30.0, 0.003
# Noise below this share of y's energy would be lost in the rounding of the normal equations.
LEAST_NOISE = 1e-12
# Real data follow none of these priors, and their evidence for large effects is a noisy guide to prediction.
# So plain ridge regression gets a head start in log-evidence, and its lag is divided by a temperature.
RIDGE_BONUS, TEMPERATURE = 3.0, 3.0
# A credible set holds an effect with this probability, and its columns are at least this correlated.
COVERAGE, PURITY = 0.95, 0.5


class Rotated(NamedTuple):
    """target = rows · x + noise, with orthogonal rows.

    Attributes:
        rows: Uᴴ F, for the left singular vectors U.
        energies: The squared norm of each row, above zero.
        target: Uᴴ y.
        samples: The number of observations.
        rest: The sum of squares of y outside U.
    """

    rows: np.ndarray
    energies: np.ndarray
    target: np.ndarray
    samples: float
    rest: Any

    @classmethod
    def of(cls, F: np.ndarray, y: np.ndarray) -> "Rotated":
        """From the smaller of F Fᴴ and Fᴴ F."""
        tall = F.shape[0] > F.shape[1]
        energies, vectors = np.linalg.eigh(F.conj().T @ F if tall else F @ F.conj().T)
        kept = energies > 1e-12 * energies[-1]
        energies, vectors = energies[kept], vectors[:, kept]
        if tall:
            rows = vectors.conj().T * np.sqrt(energies)[:, None]
            target = rows @ (y.conj() @ F).conj() / energies
            inside = F @ (rows.conj().T @ (target / energies))
        else:
            rows, target = vectors.conj().T @ F, vectors.conj().T @ y
            inside = vectors @ target
        return cls(rows, energies, target, len(y), abs2(y - inside).sum())


class Rung(NamedTuple):
    """The posterior at one h, with the precisions Ω that it gives the rotated rows."""

    h: float
    weights: np.ndarray
    effects: Effects
    mean: np.ndarray
    noise: float


class Average:
    """The posterior of x, averaged over h.

    Where h is not zero, the small parts' share of the variance that the large effects leave follows the
    arcsine law a priori.

    Args:
        data: The problem.
        places: The columns of a first support.
        max_steps: The most steps at each h; with none, this is plain ridge regression at h = `even`.
        dense: The prior probability that h is not zero.
        even: The h at which the small parts are as strong as the noise; by default, M / ‖F‖².

    Attributes:
        mean: The posterior mean of x.
        var: The posterior variance of each entry.
        noise: The variance of the noise.
        log_z: The log of the evidence.
        steps: The steps taken in all.
        settled: Whether every support that counts is one that no move improves.
    """

    def __init__(
        self, data: Rotated, places: np.ndarray, max_steps: int, dense: float, even: float | None = None
    ) -> None:
        rest = data.rest + LEAST_NOISE * abs2(data.target).sum()
        self.data, self._max_steps, self.steps = data._replace(rest=rest), max_steps, 0
        self._squares = abs2(data.rows)
        rungs, scores, settled, plain, plain_scores = [], [], [], [], []
        even = even or data.samples / data.energies.sum()
        ladder = _ladder(self.data, even, dense) if max_steps else [(even, 0.0)]
        for h, log_prior in ladder:
            support, done = self._climb(h, places)
            rungs.append(self._rung(h, support))
            scores.append(rungs[-1].effects.log_z + log_prior)
            settled.append(done)
            if h:
                plain.append(_without_effects(support.problem))
                plain_scores.append(plain[-1].log_z + log_prior)
            places = support.places
            if scores[-1] < max(scores) - HOPELESS:
                break
        self.log_z = logsumexp(scores)
        hedge = expit((logsumexp(plain_scores) - self.log_z + RIDGE_BONUS) / TEMPERATURE)
        chances = np.concatenate([hedge * softmax(plain_scores), (1 - hedge) * softmax(scores)])
        hedged, kept = np.split(chances > LIGHT, [len(plain)])
        self.rungs = [self._rung(ladder[i][0], plain[i]) for i in np.flatnonzero(hedged)]
        self.rungs += [rungs[i] for i in np.flatnonzero(kept)]
        self.chances = chances[chances > LIGHT] / chances[chances > LIGHT].sum()
        self.settled, self._best = np.array(settled)[kept].all(), rungs[np.argmax(scores)]
        self._sparse = rungs[-1].effects if rungs[-1].h == 0 else None
        self.noise = float(self.chances @ [rung.noise for rung in self.rungs])
        self.mean = self.chances @ np.array([rung.mean for rung in self.rungs])
        self.var = self.chances @ np.array(
            [self._entry_var(rung) + abs2(rung.mean - self.mean) for rung in self.rungs]
        )

    def _climb(self, h: float, places: np.ndarray) -> tuple[Support, bool]:
        rows, energies, target, samples, rest = self.data
        weights = 1 / (1 + h * energies)
        problem = Problem(rows, target, weights, weights @ self._squares, samples, rest)
        if not self._max_steps:
            return _without_effects(problem), True
        support, steps, settled = likeliest_support(problem, places, self._max_steps)
        self.steps += steps
        return support, settled

    def _rung(self, h: float, support: Support) -> Rung:
        effects, rows, weights = Effects(support), self.data.rows, support.problem.weights
        small = h * ((weights * (self.data.target - rows @ effects.mean)).conj() @ rows).conj()
        return Rung(h, weights, effects, effects.mean + small, effects.noise)

    def _entry_var(self, rung: Rung) -> np.ndarray:
        unseen = np.maximum(1 - rung.h * rung.weights @ self._squares, 0)
        return unseen * (rung.noise * rung.h + unseen * rung.effects.var)

    def variance_of(self, rows: np.ndarray) -> np.ndarray:
        """The posterior variance of each entry of rows · x, for real rows."""
        energies = self.data.energies
        seen = rows @ self.data.rows.T
        unseen = np.maximum((rows**2).sum(1) - seen**2 @ (1 / energies), 0)
        total = np.zeros(len(rows))
        for chance, (h, weights, effects, mean, noise) in zip(self.chances, self.rungs, strict=True):
            small = noise * h * (unseen + seen**2 @ (weights / energies))
            large = effects.variance_of(rows - h * (seen * weights) @ self.data.rows)
            total += chance * (small + large + (rows @ (mean - self.mean)) ** 2)
        return total

    @property
    def is_crowded(self) -> bool:
        """Whether the small parts outweigh the noise, as they do where many effects have gone unfound."""
        return self._best.h * self.data.energies.sum() > self.data.samples

    @property
    def sparse(self) -> Effects:
        """The posterior at h = 0, where an entry that is not a large effect is zero."""
        self._sparse = self._sparse or Effects(self._climb(0.0, self._best.effects.places)[0])
        return self._sparse

    @property
    def inclusion(self) -> np.ndarray:
        """Each entry's probability of not being zero, at h = 0."""
        return self.sparse.inclusion

    def credible_sets(self) -> Iterator[np.ndarray]:
        """For each effect at h = 0, the fewest columns that probably hold it, if they are alike."""
        for chances in self.sparse.positions:
            order = np.argsort(-chances, kind="stable")
            count = np.searchsorted(np.cumsum(chances[order]), COVERAGE)
            if count < len(order):
                # Columns that are equally likely stay together.
                members = order[chances[order] >= (1 - 1e-6) * chances[order[count]]]
                columns = self.data.rows[:, members[:: 1 + len(members) // 256]]
                columns = columns / np.linalg.norm(columns, axis=0)
                if np.abs(columns.conj().T @ columns).min() >= PURITY:
                    yield members


def _without_effects(problem: Problem) -> Support:
    """Plain ridge regression: a slab too narrow to hold anything."""
    return Support(problem, np.zeros(0, int), 1e12 * problem.norms.max())


def _ladder(data: Rotated, even: float, dense: float) -> list[tuple[float, float]]:
    """Falling values of h and their log-priors. Each starts the next, so the largest effects come first."""
    spare = data.samples - len(data.energies)
    least_squares = np.mean(abs2(data.target) / data.energies) * spare / data.rest
    top, bottom = max(10 / np.quantile(data.energies, 0.1), 3 * least_squares, 10 * even), 0.03 * even
    ladder = np.geomspace(top, bottom, min(math.ceil(math.log(top / bottom, RUNG_RATIO)) + 1, MOST_RUNGS))
    priors = np.sqrt(ladder * even) / (ladder + even)
    return [*zip(ladder, np.log(dense * priors / priors.sum()), strict=True), (0.0, math.log(1 - dense))]
