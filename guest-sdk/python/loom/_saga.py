"""Sagas, which undo completed steps when later work fails."""

import asyncio
import inspect
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self, TypeVar

from . import _json
from ._combinators import wait_uninterrupted
from ._exports import ContinueAsNew, Flow, Tool
from ._failure import Failure, is_cancellation, keep_cancellation, leaf_exceptions
from ._invocations import Step
from ._tasks import start_eagerly

T = TypeVar("T")


class Saga:
    """Collects the compensators of an `async with loom.saga()` block."""

    def __init__(self) -> None:
        self._compensators: list[Any] = []
        """Each item is the host request of a compensating step, or a `Failure` if a step cannot be undone."""
        self._unfinished_steps: dict[asyncio.Task[Any], None] = {}
        """The tasks of the steps whose outcome the block has not received yet."""
        self._is_open = False

    async def step(self, step: Step[T], undo: Tool[T, Any] | Callable[[T], Step[Any]]) -> T:
        """Runs `step` and returns its output. If the step succeeds, registers a compensator for it.

        `undo` is either a tool, which receives the step's output, or a plain function that takes that output
        and returns a step.

        If the block fails while the step is still running, the saga waits for the step and then undoes it.
        """
        if not isinstance(step, Step):
            raise TypeError(f"`saga.step` takes a `loom.step` that has not been awaited, not {step!r:.60}")
        if not self._is_open:
            step.close()
            raise RuntimeError("`saga.step` works only while its `async with loom.saga()` block runs")
        make_compensator = undo.step if isinstance(undo, Tool) else undo
        is_flow = isinstance(getattr(make_compensator, "__self__", make_compensator), Flow)
        # Check `undo` before the step runs. Failing afterwards would leave an effect that nothing undoes.
        if is_flow or inspect.iscoroutinefunction(make_compensator) or not callable(make_compensator):
            step.close()
            raise TypeError("`undo` must be a `@loom.tool`, or a plain function that returns a `loom.step`")

        async def run() -> T:
            try:
                output = await step
                self.on_failure(make_compensator(output))
            except Exception as error:
                if step._outputs:
                    self._register_fallback(step, undo, error)
                raise
            return output

        task = start_eagerly(run())
        self._unfinished_steps[task] = None
        await asyncio.wait([task])
        self._unfinished_steps.pop(task, None)
        return task.result()

    def _register_fallback(self, step: Step[Any], undo: object, error: Exception) -> None:
        """Handles a step that took effect, but whose output does not match its type or whose `undo` raised.

        If `undo` is a tool, it gets the output as plain JSON. Otherwise the step cannot be undone.
        """
        tool = getattr(undo, "__self__", undo)
        if isinstance(tool, Tool):
            self.on_failure(tool.step(_json.decode(step._outputs[0])))
        else:
            message = f"step `{step._request.id}` took effect and was not undone: {error}"
            self._compensators.append(Failure.permanent("not_undone", message))

    def on_failure(self, compensator: Step[Any]) -> None:
        """Registers `compensator` at once. Use it when the compensator does not need a step's output."""
        if not isinstance(compensator, Step):
            raise TypeError(f"a compensator must be a `loom.step`, not {compensator!r:.60}")
        self._compensators.append(compensator._request)
        compensator.close()

    async def __aenter__(self) -> Self:
        self._is_open = True
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._is_open = False
        if error is None or all(
            isinstance(leaf, ContinueAsNew | GeneratorExit) for leaf in leaf_exceptions(error)
        ):
            for task in self._unfinished_steps:
                task.cancel()
            return
        # Compensate in a separate task, so that cancelling the current task cannot stop it halfway.
        unwinding = start_eagerly(self._unwind(error))
        interruption = await wait_uninterrupted([unwinding])
        cancellation = unwinding.result()
        keep_cancellation(error, cancellation)
        if is_cancellation(error):
            return
        # The host delivers the execution's cancellation only once, so prefer it to the task's.
        if cancellation:
            raise cancellation
        if interruption:
            raise interruption

    async def _unwind(self, error: BaseException) -> Failure | None:
        """Runs the compensators, newest first. Returns the execution's cancellation, if it arrives."""
        outcomes = await asyncio.gather(*self._unfinished_steps, return_exceptions=True)
        failures = (outcome for outcome in outcomes if isinstance(outcome, Failure))
        cancellation = next((failure for failure in failures if failure.is_cancelled()), None)
        for compensator in reversed(self._compensators):
            if isinstance(compensator, Failure):
                _add_failed_compensation(error, compensator.message, compensator)
                continue
            failure = await _run_compensator(compensator)
            # The cancellation may fail this step before its tool has run, so call the step again. The host
            # delivers a cancellation only once.
            if failure and failure.is_cancelled():
                cancellation = failure
                failure = await _run_compensator(compensator)
            if failure:
                note = f"compensation `{compensator.id}` failed: {failure.message}"
                _add_failed_compensation(error, note, failure)
        return cancellation


async def _run_compensator(request: Any) -> Failure | None:
    try:
        await Step[Any](request, Any)
    except Failure as failure:
        return failure
    return None


def _add_failed_compensation(error: BaseException, note: str, failure: Failure) -> None:
    if isinstance(error, BaseExceptionGroup):
        _add_failed_compensation(error.exceptions[0], note, failure)
    elif isinstance(error, Failure):
        error.message += f"; {note}"
        error.failed_compensations.append(failure)
    else:
        error.add_note(note)


def saga() -> Saga:
    """Starts a saga, which undoes its steps on failure. Use it as `async with loom.saga() as saga:`.

    The block registers compensators, which are steps that undo its work. If the block raises or is
    cancelled, the saga runs them, newest first. Every compensator runs, even if another one fails.

    The block's exception then propagates. If it is a `Failure`, each compensator that failed is added to its
    message and to its `failed_compensations`. Any other exception gets a note for each.
    """
    return Saga()
