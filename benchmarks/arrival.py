"""The time that a solver needs to come within GAP of the optimal objective, and no longer."""

import math
from typing import NamedTuple

import fastlogit
from fastlogit._demo.clock import once

from . import data
from .case import OURS, Race, Score, settle, timed

GAP = 1e-6
STALLED = "stalled"
patience = 60.0  # seconds for one run of a peer, until some peer has arrived


class Run(NamedTuple):
    seconds: float
    gap: float
    effort: int


def _reach(first, second):
    """Where the log of the gap, taken as a line through two runs at 0 and 1, meets that of GAP."""
    if not GAP < first.gap < math.inf or not second.gap < first.gap:
        return math.inf
    return math.log(first.gap / GAP) / math.log(first.gap / max(second.gap, 1e-12))


def _projected(first, second, field):
    start, end, reach = getattr(first, field), getattr(second, field), _reach(first, second)
    return start + (end - start) * reach if reach < math.inf else reach


def _bracket(attempt, limit, may_drop):
    """Raise the effort until a run arrives or the case is lost. Gives the last two runs."""
    short = run = attempt(1)
    while not run.gap <= GAP and run.seconds < limit and run.effort < 100_000:
        is_stalled = run.effort > 64 and abs(run.gap - short.gap) < 1e-3 * run.gap
        is_far = run.effort > 4 and run.seconds > max(limit / 4, 2)
        if is_stalled or (may_drop and is_far and _projected(short, run, "seconds") > 4 * limit):
            break
        wanted = max(1.15 * _projected(short, run, "effort"), 1.5 * run.effort)
        affordable = run.effort * max(1.1 * limit / run.seconds, 1.3)
        short, run = run, attempt(math.ceil(min(wanted, affordable, 4 * run.effort)))
    return short, run


def arrive(attempt, limit, may_drop):
    """The score of the least effort that arrives; failing that, the longest run, as a lower bound."""
    attempt(1)  # imports and compiles
    short, run = _bracket(attempt, limit, may_drop)
    if not run.gap <= GAP:
        reason = STALLED if run.seconds < limit and not may_drop else "stopped"
        return Score(run.seconds, True, f"{reason} at a gap of {run.gap:.0e}")
    spent = 0
    while run.effort - short.effort > max(1, 0.05 * run.effort) and short.seconds < 1.5 * limit:
        if spent + run.seconds > 8 and run.effort <= 2 * short.effort:
            return Score(_projected(short, run, "seconds"), note="interpolated")
        middle = attempt((short.effort + run.effort) // 2)
        short, run = (short, middle) if middle.gap <= GAP else (middle, run)
        spent += middle.seconds
    repeats = 0 if data.tiny or run.seconds > 2 * limit else min(int(1 / run.seconds), 5)
    return Score(min([run.seconds] + [attempt(run.effort).seconds for _ in range(repeats)]))


class FitRace(Race):
    """Our default fit, against peers that are each stopped as they arrive."""

    def __init__(self, problem, solvers, optimum=None, inputs=None):
        self._problem, self._optimum, self._inputs = problem, optimum, inputs or problem[:2]
        self._fitted = None
        super().__init__(
            self._fit,
            solvers,
            same_result=False,
            facts=lambda: {"gap": self._gap(self._fitted or self._fit())},
        )

    def _fit(self, **options):
        problem = self._problem
        model = fastlogit.LogisticRegression(problem.C, l1_ratio=problem.l1_ratio, **options)
        model.fit(*self._inputs, problem.weights)
        if not options:
            self._fitted = model.coef_, model.intercept_
        return model.coef_, model.intercept_

    def _gap(self, parameters):
        """Against the lowest objective that anyone has reached."""
        value = self._problem.objective(*parameters)
        self._optimum = min(self._optimum or self._problem.objective(*self._fit(tol=1e-10)), value)
        return float(value / self._optimum - 1)

    def run(self, with_peers=True):
        scores = {OURS: Score(timed(self.ours)[0])}
        limit, arrived = 0.05 if data.tiny else min(patience, max(100 * scores[OURS].value, 5)), False
        for name, prepare in self.peers.items() if with_peers else ():
            fit = prepare()

            def attempt(effort, fit=fit):
                settle()
                seconds, parameters = once(lambda: fit(effort))
                return Run(seconds, self._gap(parameters), effort)

            scores[name] = score = arrive(attempt, limit, arrived)
            if not score.is_bound:
                # With some slack, so that one disturbed run does not drop the true winner.
                limit, arrived = min(limit, 2 * score.value, score.value + 0.5), True
        return scores
