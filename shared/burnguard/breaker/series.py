"""Amounts over time, with an exact sum for any window. An amount may arrive late, or be taken back.

The points are kept in chunks, each with its sum, so that a window reads one chunk however long the series is.
"""

from bisect import bisect_left, bisect_right

from burnguard.breaker.state import Piece, State

CHUNK_POINTS = 512


class Series(Piece):
    """For each chunk, in order of time: its first time, its sum and its number."""

    starts: list[int] = []
    sums: list[int] = []
    chunks: list[int] = []
    made: int = 0  # How many chunks there have ever been.
    total: int = 0


class Chunk(Piece):
    times: list[int] = []
    amounts: list[int] = []


def add(state: State, session: str, name: str, at: int, amount: int) -> None:
    if not amount:
        return
    series = state.edit(Series, session, name)
    if not series.chunks:
        _insert(state, session, name, series, 0, Chunk([at], [0]))
    place = (bisect_right(series.starts, at) or 1) - 1
    chunk = state.edit(Chunk, session, f"{name}#{series.chunks[place]}")
    times = chunk.times
    if at == times[-1]:
        chunk.amounts[-1] += amount
    elif (point := bisect_left(times, at)) < len(times) and times[point] == at:
        chunk.amounts[point] += amount
    else:
        times.insert(point, at)
        chunk.amounts.insert(point, amount)
        series.starts[place] = times[0]
    series.sums[place] += amount
    series.total += amount
    if len(times) > CHUNK_POINTS:
        half = CHUNK_POINTS // 2
        later = Chunk(chunk.times[half:], chunk.amounts[half:])
        del chunk.times[half:], chunk.amounts[half:]
        series.sums[place] -= sum(later.amounts)
        _insert(state, session, name, series, place + 1, later)


def since(state: State, session: str, name: str, after: int | None, floor: int | None = None) -> int:
    """The sum of what is later than `after`, but no more than was added since the total stood at `floor`."""
    series = state.get(Series, session, name)
    if series is None:
        return 0
    amount = series.total
    if after is not None and (place := bisect_right(series.starts, after)):
        chunk = state.get(Chunk, session, f"{name}#{series.chunks[place - 1]}") or Chunk()
        amount = sum(chunk.amounts[bisect_right(chunk.times, after) :]) + sum(series.sums[place:])
    elif after is not None:
        amount = sum(series.sums)  # The total also has the chunks that were trimmed.
    return amount if floor is None else max(0, min(amount, series.total - floor))


def trim(state: State, session: str, name: str, before: int) -> None:
    """Drop the chunks that end before a time. The total stays."""
    series = state.edit(Series, session, name)
    old = max(bisect_right(series.starts, before) - 1, 0)
    for number in series.chunks[:old]:
        state.drop(Chunk, session, f"{name}#{number}")
    del series.starts[:old], series.sums[:old], series.chunks[:old]


def restore(state: State, session: str, name: str, at: int, amount: int) -> None:
    """Put back an amount that was trimmed. The total still has it."""
    add(state, session, name, at, amount)
    state.edit(Series, session, name).total -= amount


def drop(state: State, session: str, name: str) -> None:
    for number in (state.get(Series, session, name) or Series()).chunks:
        state.drop(Chunk, session, f"{name}#{number}")
    state.drop(Series, session, name)


def _insert(state: State, session: str, name: str, series: Series, place: int, chunk: Chunk) -> None:
    series.made += 1
    series.starts.insert(place, chunk.times[0])
    series.sums.insert(place, sum(chunk.amounts))
    series.chunks.insert(place, series.made)
    state.put(chunk, session, f"{name}#{series.made}")
