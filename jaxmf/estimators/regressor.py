"""Sparse Bayesian regression for scikit-learn."""

import warnings
from typing import Any

import jax
import numpy as np
from scipy.optimize import brentq
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxmf.problems.recovery import recover_from
from jaxmf.problems.recovery.design import Design, as_design


class AMPRegressor(RegressorMixin, BaseEstimator):
    """Linear regression with a spike-and-slab prior, whose sparsity, scale and noise are learned.

    Args:
        fit_intercept: Fit a constant term, which is not shrunk.
        max_iter: The most steps of each solver that `jaxmf.recover` tries.

    Attributes:
        coef_: The posterior mean of each coefficient.
        coef_var_: Its posterior variance.
        intercept_: The constant term.
        noise_var_: The variance of the noise.
        rho_: The share of coefficients that are not zero.
        converged_: Whether the answer passed `recover`'s check. If not, `fit` issues a `ConvergenceWarning`.
        n_iter_: The number of steps taken.
    """

    coef_: Any
    coef_var_: Any
    _center: np.ndarray

    def __init__(self, *, fit_intercept: bool = True, max_iter: int = 500) -> None:
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any) -> "AMPRegressor":
        """Fit to a dense matrix of samples by features."""
        floats = [np.float64, np.float32]
        X, y = validate_data(
            self, X, y, dtype=floats, y_numeric=True, ensure_min_samples=1 + self.fit_intercept
        )
        precision = np.float32 if np.float32 in (X.dtype, y.dtype) else np.float64
        X, y = X.astype(float, copy=False), y.astype(float)
        self._center, offset = (X.mean(0), y.mean()) if self.fit_intercept else (np.zeros(X.shape[1]), 0.0)
        self._level_share = 1 / len(y) if self.fit_intercept else 0.0
        if self.fit_intercept:
            X, y = _without_mean(X), _without_mean(y)
        self._directions = np.zeros((0, X.shape[1]))
        self.coef_ = self.coef_var_ = self._spread = np.zeros(X.shape[1])
        self.noise_var_, self.rho_, self.converged_, self.n_iter_ = float(np.mean(y**2)), 0.0, True, 1
        if X.any():
            with jax.enable_x64(True):
                design = as_design(X)
                result = recover_from(design, y.astype(precision), self.max_iter)
            self.coef_, self.coef_var_, self.rho_ = result.mean, result.var, float(result.prior.rho)
            self.noise_var_, self.n_iter_ = float(result.channel.var), max(int(result.steps), 1)
            self.converged_ = bool(result.converged)
            self._fit_covariance(design)
            if not self.converged_:
                warnings.warn(f"AMPRegressor: {result.message}", ConvergenceWarning, stacklevel=2)
        self.intercept_ = float(offset - self._center @ self.coef_)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean; with `return_std`, also the standard deviation of a new observation."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        mean = X @ self.coef_ + self.intercept_
        if not return_std:
            return mean
        X = X - self._center
        var = X**2 @ self._spread - ((X @ self._directions.T) ** 2).sum(1)
        return mean, np.sqrt(np.maximum(var, 0) + self.noise_var_ * (1 + self._level_share))

    def _fit_covariance(self, design: Design) -> None:
        """The coefficients' covariance as diag(spread) − directionsᵀ directions.

        Errors along correlated features cancel in a prediction, so where VAMP decomposed X, use its Gaussian
        posterior (XᵀX / noise + 1 / v)⁻¹, with the v that gives the reported average variance.
        """
        self._spread = self.coef_var_.copy()
        live, n = design.live, design.shape[1]
        average = np.mean(self.coef_var_[live] / design.scale**2)
        if not design.is_decomposed or min(average, self.noise_var_) == 0:
            return
        rows, gains = np.asarray(design.decomposed.rotated.matrix), np.asarray(design.decomposed.energies)
        gains = gains * (average / self.noise_var_)

        def excess(log_v: float) -> float:
            return (np.sum(1 / (np.exp(-log_v) + gains)) + (n - len(gains)) * np.exp(log_v)) / n - 1

        ratio = np.exp(brentq(excess, -1, 15) if excess(15) > 0 else 15)
        v = average * ratio
        self._spread[live] = v * design.scale**2
        self._directions = np.zeros((len(rows), len(live)))
        self._directions[:, live] = (
            rows * design.scale * (v / np.sqrt(self.noise_var_ * (1 + ratio * gains)))[:, None]
        )


def _without_mean(a: np.ndarray) -> np.ndarray:
    """The rows in an orthonormal basis of the vectors that sum to zero.

    Subtracting the mean would leave one row too many, and that row's lack of noise would mislead EM.
    """
    a = a - a[0]
    return a[1:] - a.sum(0) / (len(a) + len(a) ** 0.5)
