"""Bayesian logistic regression for scikit-learn, by expectation propagation (Opper and Winther, 2000).

Each sample's label is replaced by a Gaussian observation of its score z, with a target t and a precision τ,
which leaves a regression. Without that observation z is N(ω, V), and the label has the probability

    Z = softmax(κ ω),    κ = (1 + π V / 8)^(−1/2)    (MacKay, 1992).

With g and g′ the first two derivatives of log Z in ω, the observation has the same effect as the label if
τ = −g′ / (1 + V g′) and t = ω − g / g′.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from jaxmf.errors import InputError
from jaxmf.estimators.linear import ARRAYS, DENSE, Independent, LinearModel, Samples, weighted_rows
from jaxmf.problems.recovery.averaging import Average, Rotated

# The iteration stops once a step moves the samples' probabilities by this, in root mean square.
TOLERANCE = 2e-3
# The share of a step that is taken shrinks by this factor whenever the steps do not.
FIRST_RATE, SLOWING = 0.8, 0.7
# So many observations of unit noise are added to each regression, whose noise is then known.
KNOWN = 1e7
# The variance of a logistic variable, which is the noise on a score.
LOGISTIC = np.pi**2 / 3


class _Score(NamedTuple):
    """One class's score, z = level + (x − center) · coefficients."""

    posterior: Any
    center: np.ndarray
    level: float
    level_var: float

    def moments(self, rows: np.ndarray) -> np.ndarray:
        rows = rows - self.center
        return np.stack(
            [self.level + rows @ self.posterior.mean, self.level_var + self.posterior.variance_of(rows)]
        )


class AMPClassifier(ClassifierMixin, LinearModel):
    """Logistic regression for two classes or more, that learns how sparse or dense the coefficients are.

    Args:
        fit_intercept: Fit a constant term, which is not shrunk.
        max_iter: The most steps.

    Attributes:
        classes_: The labels.
        coef_: The posterior mean of the coefficients: one row for two classes, and else a row per class.
        coef_var_: Their posterior variances.
        intercept_: The constant term of each row.
        inclusion_: Each feature's probability of a nonzero coefficient in some row.
        credible_sets_: Lists of features, each with a 95% chance to hold a true one.
        converged_: Whether the iteration settled. If not, `fit` issues a `ConvergenceWarning`.
        n_iter_: The number of steps taken.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Args:
            X: Samples by features: an array, a data frame or a SciPy sparse matrix.
            y: The labels.
            sample_weight: The weight of each sample; a whole number is the same as so many copies.

        Returns:
            The estimator.
        """
        self._validate_params()
        X, y = validate_data(self, X, y, **ARRAYS)
        check_classification_targets(y)
        labels, y = np.unique(y, return_inverse=True)
        samples = self._standardized(X, y, sample_weight)
        present, y = np.unique(samples.y, return_inverse=True)
        if len(present) < 2:
            raise InputError(
                f"AMPClassifier needs samples of two classes or more, and got one class: {labels[present[0]]}"
            )
        self.classes_ = labels[present]
        self._scores, converged, steps = self._propagate(samples._replace(y=y))
        self._posteriors = [score.posterior for score in self._scores]
        self.coef_ = self._per_feature(np.array([one.mean for one in self._posteriors]), 1)
        self.coef_var_ = self._per_feature(np.array([one.var for one in self._posteriors]), 2)
        levels = np.array([score.level - score.center @ score.posterior.mean for score in self._scores])
        self.intercept_ = levels - self.coef_ @ self._center
        self._report(converged, steps)
        return self

    def _propagate(self, samples: Samples) -> tuple[list[_Score], bool, int]:
        X, y, weights = samples
        labels = np.eye(len(self.classes_))[y]
        labels = labels[:, 1:] if len(self.classes_) == 2 else labels
        precision, pull = _observations(labels, np.zeros(labels.shape), np.zeros(labels.shape))
        chances, rate, last, step = np.zeros(len(self.classes_)), FIRST_RATE, np.inf, 0
        while (step := step + 1) <= self.max_iter:
            sites = zip((pull / precision).T, precision.T * weights, strict=True)
            scores = [self._regress(X, *site) for site in sites]
            mean, var = np.stack([score.moments(X) for score in scores], -1)
            # One copy of a sample is taken out. An average over priors can be wider than that allows.
            own = np.minimum(weights, 1)[:, None]
            kept = np.maximum(1 - own * precision * var, 0.05)
            omega, v = mean + var / kept * own * (precision * mean - pull), var / kept
            before, chances = chances, _probabilities(omega, v)
            change = np.sqrt(np.average(((chances - before) ** 2).mean(1), weights=weights))
            if change < TOLERANCE:
                break
            rate, last = rate * (SLOWING if change > last else 1), change
            new = _observations(labels, omega, v)
            precision, pull = precision + rate * (new[0] - precision), pull + rate * (new[1] - pull)
        self._sharpness = _sharpness(labels, omega, v, weights) if labels.shape[1] > 1 else 1.0
        return scores, change < TOLERANCE, min(step, self.max_iter)

    def _regress(self, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> _Score:
        shares = weights / weights.sum() * self.fit_intercept
        center, level, level_var = shares @ X, shares @ target, self.fit_intercept / weights.sum()
        X, target = (
            weighted_rows(each, weights, self.fit_intercept) for each in (X - center, target - level)
        )
        if not X.size:
            return _Score(Independent(*np.zeros((3, X.shape[1])), 1.0, 0), center, level, level_var)
        data = Rotated.of(X, target)._replace(count=KNOWN, rest=KNOWN)
        return _Score(
            Average(data, np.zeros(0, int), self.max_iter, DENSE, LOGISTIC / X.shape[1]),
            center,
            level,
            level_var,
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, averaged over the posterior of the coefficients.

        Args:
            X: Samples by features.

        Returns:
            An array of samples by classes.
        """

        def chances(rows: np.ndarray) -> np.ndarray:
            mean, var = np.stack([score.moments(rows) for score in self._scores], -1)
            return _probabilities(self._sharpness * mean, var)

        return self._by_parts(X, chances)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class.

        Args:
            X: Samples by features.

        Returns:
            A label for each sample.
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def _softening(v: np.ndarray) -> np.ndarray:
    """κ for each sample, from the variance of the difference between two scores."""
    return (1 + np.pi / 8 * min(v.shape[1], 2) * v.mean(1, keepdims=True)) ** -0.5


def _probabilities(omega: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Of two classes, the first has the score zero."""
    return softmax(np.pad(_softening(v) * omega, ((0, 0), (int(v.shape[1] == 1), 0))), axis=1)


def _sharpness(labels: np.ndarray, omega: np.ndarray, v: np.ndarray, weights: np.ndarray) -> float:
    """The factor on the scores that best predicts each sample from the others.

    Several classes' scores are taken to be independent, which overstates the doubt between them. The labels
    are blurred by one sample's worth (Platt, 1999), so that the factor stays finite if all are predicted.
    """
    blurred = weights[:, None] * (labels + (1 / labels.shape[1] - labels) / weights.sum())
    factors = np.geomspace(1, 4, 15)
    return factors[
        np.argmax([(blurred * log_softmax(t * _softening(v) * omega, axis=1)).sum() for t in factors])
    ]


def _observations(labels: np.ndarray, omega: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """τ and τ t."""
    kappa, chances = _softening(v), _probabilities(omega, v)[:, -v.shape[1] :]
    g, curvature = kappa * (labels - chances), kappa**2 * np.maximum(chances * (1 - chances), 1e-6)
    kept = np.maximum(1 - v * curvature, 0.3)
    return curvature / kept, (curvature * omega + g) / kept
