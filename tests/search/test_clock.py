import types

import pytest

from jaxmf import InputError
from jaxmf.search import clock as deadline
from jaxmf.search.attempts import Found, Search
from jaxmf.search.clock import SLICE_SECONDS, Deadline


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(deadline, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_slices_stop_within_one_slice_of_the_deadline_or_at_the_last_step(clock):
    def work(done, count):
        clock.now += 1e-6 * count
        return done + count, False

    Deadline(5).in_slices(work, 0, 10**12)
    assert 5 <= clock.now <= 5 + 1.01 * SLICE_SECONDS
    assert Deadline(None).in_slices(work, 0, 123_456) == 123_456


@pytest.mark.parametrize(
    ("time_limit", "most", "patience", "begun", "cost", "settled"),
    [
        (None, 2, None, 2, 3, False),
        (2.5, None, None, 3, 3, False),
        (None, None, 2, 4, 3, True),
        (None, None, None, 6, 0, True),
    ],
)
def test_attempts_end_with_their_count_the_time_the_patience_or_a_free_answer(
    clock, time_limit, most, patience, begun, cost, settled
):
    def attempt(number):
        clock.now += 1
        yield Found(number, [5, 3, 4, 3, 6, 0][number])

    search = Search(0, time_limit, most)
    assert (search.run(attempt, patience=patience).cost, search.begun, search.settled) == (
        cost,
        begun,
        settled,
    )


@pytest.mark.parametrize("seconds", [-1, float("nan")])
def test_a_bad_limit_is_refused(seconds):
    with pytest.raises(InputError, match="time_limit"):
        Deadline(seconds)
