import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmf import InputError
from jaxmf.io.tokens import Tokens


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "words.txt"

    def read(text, *comments):
        path.write_bytes(text.encode())
        return Tokens(path, *comments)

    return read


@given(st.lists(st.integers(-(10**17), 10**17)), st.sampled_from([" ", "\t", "\r\n", " \n\n", "\xa0"]))
def test_integers_round_trip(tokens, values, gap):
    assert tokens(gap.join(map(str, values))).integers(len(values), "a value").tolist() == values


def test_rows_keywords_and_comments(tokens):
    words = tokens("\ufeff# title\r\nE 1 2.5 # why\r\n\r\n  e +3 1e-2\r\nend", "#.*")
    starts, widths = words.rows()
    assert (starts.tolist(), widths.tolist()) == ([0, 3, 6], [3, 3, 1])
    assert words.equal_at(starts, "e").tolist() == [True, True, False]
    assert words.integers_at(starts[:2] + 1, "a node").tolist() == [1, 3]
    np.testing.assert_array_equal(words.floats_at(starts[:2] + 2, "a weight"), [2.5, 0.01])
    assert [words.line(start) for start in starts] == [2, 4, 5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n2\nx", "line 3: expected a size, a whole number, but found 'x'"),
        ("1\n-\n3", "line 2: expected a size"),
        ("1\n" + "9" * 5000 + " 3", "line 2: a size is too large"),
        ("1\n2\n77", "line 3: a size must be at most 10, but is 77"),
        ("1\n2\n", "line 2: the file ends"),
    ],
)
def test_errors_name_the_line(tokens, text, cause):
    with pytest.raises(InputError, match=cause):
        tokens(text).integers(3, "a size", 0, 10)
