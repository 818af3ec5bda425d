from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from burnguard.breaker import series
from burnguard.breaker.state import State


@given(st.lists(st.tuples(st.integers(-20, 60), st.integers(-5, 50)), max_size=80), st.integers(-25, 65))
def test_windows_are_exact_in_any_order_and_after_a_trim(points, cut):
    state = State()
    with patch.object(series, "CHUNK_POINTS", 4):
        for at, amount in points:
            series.add(state, "s", "n", at, amount)
    for start in (-25, cut):
        for after in range(start, 65):
            assert series.since(state, "s", "n", after) == sum(amount for at, amount in points if at > after)
        assert series.since(state, "s", "n", None) == sum(amount for _, amount in points)
        series.trim(state, "s", "n", cut)
