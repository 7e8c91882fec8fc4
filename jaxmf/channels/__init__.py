"""Distributions of a measurement y given z = (F x)."""

from jaxmf.channels.base import Channel, Score
from jaxmf.channels.binary import Door, Logistic, Probit, Sign
from jaxmf.channels.custom import Custom
from jaxmf.channels.gaussian import Gaussian, Outliers
from jaxmf.channels.loss import Loss
from jaxmf.channels.magnitude import Abs
from jaxmf.channels.poisson import Poisson
from jaxmf.channels.quantized import Quantized
from jaxmf.channels.relu import ReLU
from jaxmf.channels.vector import Argmax, Committee

__all__ = [
    "Abs",
    "Argmax",
    "Channel",
    "Committee",
    "Custom",
    "Door",
    "Gaussian",
    "Logistic",
    "Loss",
    "Outliers",
    "Poisson",
    "Probit",
    "Quantized",
    "ReLU",
    "Score",
    "Sign",
]
