"""Distributions of one entry of the signal."""

from jaxmf.numerics.constraints import FIXED, NONNEGATIVE, POSITIVE, REAL, SIMPLEX, UNIT, parameter
from jaxmf.numerics.moments import Moments
from jaxmf.priors.base import Prior
from jaxmf.priors.clusters import Clusters
from jaxmf.priors.complex import ComplexGaussBernoulli
from jaxmf.priors.custom import Custom
from jaxmf.priors.denoiser import Denoiser
from jaxmf.priors.discrete import Binary, Discrete
from jaxmf.priors.gauss_bernoulli import GaussBernoulli
from jaxmf.priors.gaussian import Gaussian, GaussianMixture
from jaxmf.priors.grouped import Grouped
from jaxmf.priors.half_line import Laplace, NonNegative
from jaxmf.priors.local import LocalGaussian
from jaxmf.priors.penalty import Penalty
from jaxmf.priors.vector import Vector

__all__ = [
    "FIXED",
    "NONNEGATIVE",
    "POSITIVE",
    "REAL",
    "SIMPLEX",
    "UNIT",
    "Binary",
    "Clusters",
    "ComplexGaussBernoulli",
    "Custom",
    "Denoiser",
    "Discrete",
    "GaussBernoulli",
    "Gaussian",
    "GaussianMixture",
    "Grouped",
    "Laplace",
    "LocalGaussian",
    "Moments",
    "NonNegative",
    "Penalty",
    "Prior",
    "Vector",
    "parameter",
]
