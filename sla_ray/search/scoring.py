"""From a submitted candidate to a finished trial: evaluate it once, confirm it if need be, keep it if it is better."""

import asyncio
import dataclasses
import math
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar
from weakref import WeakValueDictionary

from sla_ray.errors import UserError
from sla_ray.judging.mishaps import is_mishap
from sla_ray.judging.task import TaskSpec
from sla_ray.search.rendering import render
from sla_ray.state.records import Comparison, Status, Trial, Verdict
from sla_ray.state.run import RunWriter

T = TypeVar("T", bound=Comparison | Verdict)

EVALUATION_ATTEMPTS = 3
MAX_DRIFT = 0.5  # A share of the score.


class Judge(Protocol):
    async def evaluate(self, candidate: str) -> Verdict: ...

    async def compare(self, challenger: str, incumbent: str) -> Comparison | Verdict:
        """Paired fresh measurements, or the verdict on the one that failed."""


class Scorer:
    def __init__(self, spec: TaskSpec, run: RunWriter, judge: Judge) -> None:
        self._spec, self._run, self._history, self._judge = spec, run, run.history, judge
        self._scoring: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._one_challenger = asyncio.Lock()

    async def score_seed(self) -> None:
        """Before any spend the seed must be valid or, in a resume, the evaluator must still agree with the record."""
        if self._history.seed:
            return await self._check_that_scores_still_hold()
        verdict = await self._evaluate(self._run.seed)
        if verdict.score is not None and self._spec.noisy:
            verdict = await self._confirm(verdict, self._run.seed)  # Against itself, which measures the noise.
        if verdict.score is None:
            raise UserError(f"The seed got no score ({verdict.status}), so the search cannot start. {verdict.feedback}")
        return self._run.record(verdict)

    async def _check_that_scores_still_hold(self) -> None:
        """The run keeps its own task folder, but not the data, libraries and devices that the evaluator uses."""
        best = self._history.best
        verdict = await self._evaluate(best.candidate)
        if verdict.score is None:
            raise UserError(f"The best candidate no longer gets a score ({verdict.status}). {verdict.feedback}")
        if self._spec.noisy or math.isclose(verdict.score, best.score):
            return
        if (await self._evaluate(best.candidate)).score == verdict.score:  # Otherwise it is only noise.
            raise UserError(
                f"The evaluator has changed: the best candidate scored {best.score:g}, and now {verdict.score:g}."
                f" Start a new run from it with task.seed={self._run.folder / 'best'}."
            )

    async def check(self, candidate: str) -> Verdict:
        """A Worker's look at its work so far. A noisy score is not kept: the Worker could pick its luckiest."""
        async with self._scoring.setdefault(candidate, asyncio.Lock()):
            if known := self._history.verdict(candidate):
                return known
            verdict = await self._evaluate(candidate)
            if not self._spec.noisy and verdict.status != Status.EVALUATOR_FAILED:
                self._run.record(verdict)
            return verdict

    async def finish(self, trial: Trial) -> None:
        assert trial.candidate
        async with self._scoring.setdefault(trial.candidate, asyncio.Lock()):
            if known := self._history.verdict(trial.candidate):
                is_best = not self._spec.noisy and self._beats(known.score, self._history.best.score)
                return self._conclude(trial, known, is_best, is_new=False)
            verdict = await self._evaluate(trial.candidate)
            if not self._spec.noisy:
                return self._conclude(trial, verdict, self._beats(verdict.score, self._history.best.score))
            incumbent = self._history.best
            if not await self._is_contender(verdict):
                return self._conclude(trial, verdict, is_best=False)
            async with self._one_challenger:
                if self._history.best != incumbent and not await self._is_contender(verdict):
                    return self._conclude(trial, verdict, is_best=False)
                verdict = await self._confirm(verdict, self._history.best.candidate)
                is_best = verdict.score is not None and self._history.comparisons.tail(1)[0].confirmed
                return self._conclude(trial, verdict, is_best)

    def _conclude(self, trial: Trial, verdict: Verdict, is_best: bool, is_new: bool = True) -> None:
        baseline = self._history.retained(trial.lane, trial.since)
        is_valid, to_beat = verdict.score is not None, baseline.score if baseline else None
        # A new direction keeps its first candidate however poor, unless a fault left that half done.
        is_first = baseline is None and (not trial.cut_short or self._beats(verdict.score, trial.parent_score))
        finished = self._history.updated(
            trial,
            status=verdict.status if is_valid else trial.cut_short or verdict.status,
            score=verdict.score,
            retained=is_valid and (is_best or is_first or self._beats(verdict.score, to_beat)),
            promoted=is_best,
            repeat=not is_new and self._was_submitted(verdict.candidate),
            feedback=verdict.feedback,
            finished=self._run.clock(),
        )
        self._run.record(*[verdict] * (is_new and verdict.status != Status.EVALUATOR_FAILED), finished)

    async def _evaluate(self, candidate: str) -> Verdict:
        verdict = await _despite_mishaps(lambda: self._judge.evaluate(candidate))
        if (seed := self._history.seed) and verdict.score is not None and verdict.device != seed.device:
            feedback = f"This run's scores are from '{seed.device}' and cannot be compared with '{verdict.device}'."
            verdict = Verdict(status=Status.EVALUATOR_FAILED, feedback=feedback)
        return dataclasses.replace(verdict, candidate=candidate)

    async def _confirm(self, verdict: Verdict, incumbent: str) -> Verdict:
        """Its first measurement chose it, and so may be lucky. Only the fresh ones count."""
        result = await _despite_mishaps(lambda: self._judge.compare(verdict.candidate, incumbent))
        if isinstance(result, Verdict):
            return dataclasses.replace(result, candidate=verdict.candidate)
        self._run.record(dataclasses.replace(result, challenger=verdict.candidate, incumbent=incumbent))
        feedback = render("confirmation", comparison=result, is_seed=verdict.candidate == incumbent, first=verdict)
        return dataclasses.replace(verdict, score=result.challenger_score, feedback=feedback)

    async def _is_contender(self, verdict: Verdict) -> bool:
        """Within the noise of the best, as it was recorded or, since machines drift, as it measures now."""
        best, noise = self._history.best, self._history.noise or 0

        def comes_within(share: float, score: float | None) -> bool:
            return score is not None and self._beats(verdict.score, score - self._spec.sign * share * abs(score))

        if comes_within(noise, best.score):
            return True
        return comes_within(MAX_DRIFT, best.score) and comes_within(noise, (await self._evaluate(best.candidate)).score)

    def _was_submitted(self, candidate: str) -> bool:
        return candidate == self._run.seed or self._history.trials.find("candidate", candidate) is not None

    def _beats(self, score: float | None, other: float | None) -> bool:
        return score is not None and other is not None and self._spec.sign * score > self._spec.sign * other


async def _despite_mishaps(measure: Callable[[], Awaitable[T]]) -> T:
    """What happens every time is no mishap, and stands."""
    for _ in range(EVALUATION_ATTEMPTS):
        result = await measure()
        failed = isinstance(result, Verdict) and result.score is None and result
        if not (failed and (failed.status == Status.EVALUATOR_FAILED or is_mishap(failed.feedback))):
            break
    return result
