"""Undoing steps when a later one fails."""

import asyncio
import inspect
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self, TypeVar

from . import _json
from ._combine import outlast
from ._exports import Continue, Flow, Tool
from ._failure import Failure, is_cancellation, leaves, supersede
from ._tasks import start
from ._work import Step

T = TypeVar("T")


class Saga:
    """The compensators of an `async with loom.saga()` block."""

    def __init__(self) -> None:
        self._compensators: list[Any] = []
        """Each is a step's task, or the failure that says why a step has none."""
        self._steps: dict[asyncio.Task[Any], None] = {}
        """Those whose outcome the block has not seen."""
        self._is_open = False

    async def step(self, step: Step[T], undo: Tool[T, Any] | Callable[[T], Step[Any]]) -> T:
        """Runs `step` and, if it succeeds, registers a compensator.

        `undo` is a tool, which gets the step's output, or a function that makes a step from that output.
        The step belongs to the saga. If the block fails while it is in flight, it is awaited and undone.
        """
        if not isinstance(step, Step):
            raise TypeError(f"`saga.step` takes a `loom.step` that has not been awaited, not {step!r:.60}")
        if not self._is_open:
            step.close()
            raise RuntimeError("`saga.step` works only while its `async with loom.saga()` block runs")
        make = undo.step if isinstance(undo, Tool) else undo
        is_flow = isinstance(getattr(make, "__self__", make), Flow)
        # Now, as after the step there would be an effect that nothing undoes.
        if is_flow or inspect.iscoroutinefunction(make) or not callable(make):
            step.close()
            raise TypeError("`undo` must be a `@loom.tool`, or a plain function that returns a `loom.step`")

        async def run() -> T:
            try:
                output = await step
                self.on_failure(make(output))
            except Exception as error:
                if step._outputs:
                    self._salvage(step, undo, error)
                raise
            return output

        task = start(run())
        self._steps[task] = None
        await asyncio.wait([task])
        self._steps.pop(task, None)
        return task.result()

    def _salvage(self, step: Step[Any], undo: object, error: Exception) -> None:
        """The step took effect, but its output does not fit its type, or `undo` raised."""
        tool = getattr(undo, "__self__", undo)
        if isinstance(tool, Tool):
            self.on_failure(tool.step(_json.decode(step._outputs[0])))
        else:
            message = f"step `{step._task.id}` took effect and was not undone: {error}"
            self._compensators.append(Failure.permanent("not_undone", message))

    def on_failure(self, compensator: Step[Any]) -> None:
        """Registers a compensator that needs no step's output."""
        if not isinstance(compensator, Step):
            raise TypeError(f"a compensator must be a `loom.step`, not {compensator!r:.60}")
        self._compensators.append(compensator._task)
        compensator.close()

    async def __aenter__(self) -> Self:
        self._is_open = True
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._is_open = False
        if error is None or all(isinstance(leaf, Continue | GeneratorExit) for leaf in leaves(error)):
            for task in self._steps:
                task.cancel()
            return
        # In a task of its own, so that cancelling this one cannot leave the work half undone.
        unwinding = start(self._unwind(error))
        interruption = await outlast([unwinding])
        cancellation = unwinding.result()
        supersede(error, cancellation)
        # The execution's cancellation comes only once, so it outranks the task's.
        if not is_cancellation(error) and (instead := cancellation or interruption):
            raise instead

    async def _unwind(self, error: BaseException) -> Failure | None:
        """Returns the execution's cancellation, if that struck meanwhile."""
        outcomes = await asyncio.gather(*self._steps, return_exceptions=True)
        cancellation = next((it for it in outcomes if isinstance(it, Failure) and it.is_cancelled()), None)
        for task in reversed(self._compensators):
            if isinstance(task, Failure):
                _report(error, task.message, task)
                continue
            failure = await _attempt(task)
            # Cancellation strikes once, and may strike this call before its tool has run.
            if failure and failure.is_cancelled():
                cancellation, failure = failure, await _attempt(task)
            if failure:
                _report(error, f"compensation `{task.id}` failed: {failure.message}", failure)
        return cancellation


async def _attempt(task: Any) -> Failure | None:
    try:
        await Step[Any](task, Any)
    except Failure as failure:
        return failure
    return None


def _report(error: BaseException, note: str, failure: Failure) -> None:
    if isinstance(error, BaseExceptionGroup):
        _report(error.exceptions[0], note, failure)
    elif isinstance(error, Failure):
        error.message += f"; {note}"
        error.failed_compensations.append(failure)
    else:
        error.add_note(note)


def saga() -> Saga:
    """For `async with`. If the block raises or is cancelled, its compensators run, newest first.

    Every compensator runs, whatever becomes of the others. The block's failure then goes on, with those
    that failed added to its message and to its `failed_compensations`.
    """
    return Saga()
