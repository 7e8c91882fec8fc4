import types

import pytest

from jaxmf import InputError
from jaxmf.search import clock as deadline
from jaxmf.search.clock import SLICE_SECONDS, Deadline, attempts_until, in_slices


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(deadline, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_slices_stop_within_one_slice_of_the_deadline_or_at_the_last_step(clock):
    def work(done, count):
        clock.now += 1e-6 * count
        return done + count, False

    in_slices(work, 0, 10**12, Deadline(5))
    assert 5 <= clock.now <= 5 + 1.01 * SLICE_SECONDS
    assert in_slices(work, 0, 123_456, Deadline(None)) == 123_456


def test_attempts_end_with_the_time_or_their_count(clock):
    assert list(attempts_until(Deadline(None), 3)) == [0, 1, 2]
    for _ in attempts_until(Deadline(2.5), None):
        clock.now += 1
    assert clock.now == 3


@pytest.mark.parametrize("seconds", [-1, float("nan")])
def test_a_bad_limit_is_refused(seconds):
    with pytest.raises(InputError, match="time_limit"):
        Deadline(seconds)
