import jax
import numpy as np
import pytest

from jaxmf import InputError, theory
from jaxmf.theory.codes import density_evolution


def test_erasure_thresholds(reference):
    for degrees, known in reference["ldpc_bec"].items():
        for name, decoder in [("bp", "sum-product"), ("map", "map"), ("shannon", "shannon")]:
            found = theory.ldpc_threshold(*map(int, degrees.split(",")), channel="bec", decoder=decoder)
            assert found == found.value == pytest.approx(known[name], abs=1e-7)


def test_closed_forms():
    assert theory.ldpc_threshold(2, 4) == pytest.approx(1 / 3, abs=1e-6)
    assert theory.ldpc_threshold(3, 6, "awgn", decoder="shannon") == pytest.approx(0.9787, abs=1e-4)
    assert theory.ldpc_threshold(3, 6, "bsc", decoder="shannon") == pytest.approx(0.11003, abs=1e-5)
    with pytest.raises(InputError, match="rate"):
        theory.ldpc_threshold(6, 3)


@pytest.mark.slow
def test_bits_of_degree_two_bound_the_threshold():
    found = theory.ldpc_threshold(2, 4, "bsc", size=200, max_steps=40)
    assert 0.02 < found <= (1 - (8 / 9) ** 0.5) / 2


def test_the_population_follows_the_erasure_recursion_of_an_irregular_code():
    found = density_evolution(jax.random.key(0), {2: 0.3, 4: 0.7}, {5: 0.5, 7: 0.5}, "bec", 0.4, steps=6)
    x, expected = 0.4, []
    for _ in range(6):
        g = 1 - ((1 - x) ** 4 + (1 - x) ** 6) / 2
        x = 0.4 * (0.3 * g + 0.7 * g**3)
        expected.append(x / 2)
    np.testing.assert_allclose(found, expected, atol=0.004)


@pytest.mark.slow
@pytest.mark.parametrize(("channel", "known"), [("bsc", 0.084), ("awgn", 0.881)])
def test_monte_carlo_thresholds(channel, known):
    found = theory.ldpc_threshold(3, 6, channel=channel)
    assert found.value == pytest.approx(known, abs=0.002) and 0 < found.error < 0.002
