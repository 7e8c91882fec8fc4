"""Decoding syndromes, against the likeliest errors found by enumeration."""

import numpy as np
import pytest

from jaxmf import InputError, Status
from jaxmf.sparse import ldpc

# The planar surface code of distance 3, with one check repeated.
R = np.eye(2, 3) + np.eye(2, 3, 1)
CODE = ldpc.Code(np.hstack([np.kron(R, np.eye(3)), np.kron(np.eye(2), R.T)])[[0, 1, 2, 3, 4, 5, 0]])
ERRORS = np.arange(2**CODE.n)[:, None] >> np.arange(CODE.n) & 1
SYNDROMES, KINDS = np.unique(CODE.syndrome(ERRORS), axis=0, return_inverse=True)


@pytest.mark.accelerator
@pytest.mark.parametrize("rates", [0.05, np.random.default_rng(0).uniform(0.01, 0.2, CODE.n)])
def test_every_syndrome_of_a_degenerate_code_gets_a_likeliest_error(rates):
    weights = np.broadcast_to(np.log(1 / rates - 1), CODE.n)
    least = np.array([(ERRORS[kind == KINDS] @ weights).min() for kind in range(len(SYNDROMES))])
    found = ldpc.decode_syndrome(CODE, SYNDROMES, rates)
    assert found.converged.all() and (CODE.syndrome(found.bits) == SYNDROMES).all()
    assert np.mean(found.bits @ weights < least + 0.2) > 0.9


def test_a_shot_does_not_depend_on_its_batch():
    order = np.random.default_rng(0).permutation(64)
    plain, mixed = (
        ldpc.decode_syndrome(CODE, each, 0.05) for each in (SYNDROMES, SYNDROMES[order].reshape(8, 8, -1))
    )
    np.testing.assert_array_equal(mixed.bits.reshape(64, -1), plain.bits[order])


def test_an_impossible_syndrome_does_not_converge():
    wrong = SYNDROMES ^ np.eye(1, CODE.m, dtype=np.uint8)
    assert (ldpc.decode_syndrome(CODE, wrong, 0.05, max_steps=50).status == Status.MAX_STEPS).all()
    assert ldpc.decode_syndrome(CODE, SYNDROMES, 0.0).converged.tolist() == [True] + [False] * 63


@pytest.mark.slow
def test_long_checks_and_a_rate_above_one_half():
    code = ldpc.regular_code(0, 400, 4, 20)
    rates = np.where(np.arange(code.n) < 50, 0.995, 0.005)
    errors = np.random.default_rng(0).random((128, code.n)) < rates
    assert (ldpc.decode_syndrome(code.H, code.syndrome(errors), rates).bits == errors).all(1).mean() > 0.95


@pytest.mark.parametrize(
    ("syndromes", "rate", "cause"),
    [
        (SYNDROMES[:, 1:], 0.1, "7 bits"),
        (2 * SYNDROMES, 0.1, "0 or 1"),
        (SYNDROMES, [0.1, 0.2], "one per bit"),
        (SYNDROMES, np.nan, "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(syndromes, rate, cause):
    with pytest.raises(InputError, match=cause):
        ldpc.decode_syndrome(CODE, syndromes, rate)
