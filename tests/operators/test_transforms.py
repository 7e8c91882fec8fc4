import jax
import numpy as np
import pytest
import scipy.fft
import scipy.linalg

from jaxmf.operators.transforms import dct, hadamard, idct


@pytest.mark.parametrize("n", [1, 7, 300, 301])
def test_dct_matches_scipy(n, x64):
    x = np.random.default_rng(0).normal(size=(2, n))
    forward, backward = jax.jit(lambda x: (dct(x), idct(x)))(x)
    np.testing.assert_allclose(forward, scipy.fft.dct(x, norm="ortho"), atol=1e-12)
    np.testing.assert_allclose(backward, scipy.fft.idct(x, norm="ortho"), atol=1e-12)


@pytest.mark.parametrize("n", [1, 8, 2048])
def test_hadamard_matches_scipy(n, x64):
    x = np.random.default_rng(0).normal(size=(2, n))
    np.testing.assert_allclose(jax.jit(hadamard)(x), x @ scipy.linalg.hadamard(n) / n**0.5, atol=1e-12)
