"""Where a run is among its stages, and how long all of it will still take."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import accumulate

# A loop that takes less than this share of its stage's expected time is one of several in it.
MAIN_LOOP = 0.5

current: ContextVar[Timeline | None] = ContextVar("timeline", default=None)


@dataclass(frozen=True)
class Stage:
    """What a stage should take: `seconds` of one core, of which only the ratios between stages
    matter, and `megabytes` of the cache."""

    name: str
    seconds: float
    megabytes: float = 0


class Timeline:
    """`plan` has the stages in order. Any may be skipped, and others may come between them."""

    def __init__(self, plan: Sequence[Stage] = ()) -> None:
        self.plan = plan
        self._place, self._spent = -1, 0.0  # the last planned stage that began, and its seconds
        self._name, self._began = "", 0.0
        self._earlier: list[tuple[float, float]] = []  # the seconds taken, and those planned

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        outer = self._name
        self._switch(name)
        later = [i for i, one in enumerate(self.plan) if i >= self._place and one.name == name]
        if later and later[0] != self._place:
            if self._place >= 0:
                self._earlier.append((self._spent, self.plan[self._place].seconds))
            self._place, self._spent = later[0], 0.0
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)
            self._switch(outer)

    def describe(self, elapsed: float, left: float | None) -> str:
        """From the seconds that the current loop has taken, and has left if that is known."""
        text = self._name
        if self._is_planned():
            text = f"{self._place + 1}/{len(self.plan)} {text}"
        if (whole := self.seconds_left(elapsed, left)) is not None:
            text += f", run ends in {_duration(whole)}"
        return text

    def seconds_left(self, elapsed: float, left: float | None) -> float | None:
        """Later stages are expected to keep the pace of those so far."""
        pace = _pace(self._earlier)
        if self._is_planned():
            planned = self.plan[self._place].seconds
            spent = self._spent + time.perf_counter() - self._began
            if left is not None and elapsed + left >= MAIN_LOOP * (pace or 0) * planned:
                pace = _pace([*self._earlier, (spent + left, planned)])
            elif pace is not None:
                left = max(left or 0, pace * planned - spent)
        if pace is None or left is None:
            return None
        return left + pace * sum(one.seconds for one in self.plan[self._place + 1 :])

    def _is_planned(self) -> bool:
        return self._place >= 0 and self.plan[self._place].name == self._name

    def _switch(self, name: str) -> None:
        now = time.perf_counter()
        if self._is_planned():
            self._spent += now - self._began
        self._name, self._began = name, now


def _pace(stages: list[tuple[float, float]]) -> float | None:
    """Seconds taken for each one planned. It is the median over the time taken, so a stage that
    was found in the cache, or a short one that waited for an import, does not move it."""
    paces = sorted((taken / planned, taken) for taken, planned in stages if planned > 0)
    sums = list(accumulate(taken for _, taken in paces))
    halfway = (pace for (pace, _), total in zip(paces, sums, strict=True) if 2 * total >= sums[-1])
    return next(halfway, None)


def _duration(seconds: float) -> str:
    """No finer than a guess deserves."""
    if seconds < 55:
        return f"~{max(10, round(seconds, -1)):.0f} s"
    return f"~{seconds / 60:.0f} min" if seconds < 6000 else f"~{seconds / 3600:.1f} h"
