"""What the benchmarks share. Each runs with a scratch HOME and BURN_HOME, so `tests.helpers` works here too."""

import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from tests.helpers import box_env


@dataclass
class Row:
    """A figure, and the floor or peer beside it. The bounds apply to the ratio, or else to the figure itself."""

    what: str
    value: float
    unit: str
    beside: str = ""
    other: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def score(self) -> float:
        return self.value / self.other if self.other else self.value

    @property
    def holds(self) -> bool:
        return (self.at_most is None or self.score <= self.at_most) and (
            self.at_least is None or self.score >= self.at_least
        )

    def __str__(self) -> str:
        beside = f"{self.beside} {_short(self.other)} {self.unit}" if self.other else self.beside
        bounds = [f"{sign} {_short(n)}" for sign, n in (("≥", self.at_least), ("≤", self.at_most)) if n is not None]
        bound = ", ".join(bounds) + ("" if self.holds else " **missed**")
        ratio = f"{self.score:.2f}x" if self.other else ""
        return f"| {self.what} | {_short(self.value)} {self.unit} | {beside} | {ratio} | {bound} |"


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def medians(*jobs: Callable[[], object], rounds: int = 30) -> list[float]:
    """Each job's median wall time in ms. The jobs take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, samples in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            samples.append((time.perf_counter() - start) * 1000)
    return [statistics.median(samples) for samples in times]


def cpu_and_wall(*jobs: Callable[[], object], rounds: int) -> list[tuple[float, float]]:
    """For jobs that run processes: each one's least CPU time, with its workers', and its least wall time, in ms."""
    least = [(inf, inf) for _ in jobs]
    for _ in range(rounds):
        for number, job in enumerate(jobs):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            (wall,) = medians(job, rounds=1)
            cpu = 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
            least[number] = min(least[number][0], cpu), min(least[number][1], wall)
    return least


def process(*command: object, stdin: bytes = b"", **env: str) -> Callable[[], object]:
    """A job that runs one whole process in the box."""
    words, environment = [str(word) for word in command], box_env(**env)
    return lambda: subprocess.run(words, input=stdin, env=environment, capture_output=True, check=True)
