"""Waiting for people, messages and time."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar, overload

from . import _host, _json
from ._failure import parse
from ._hints import shape
from ._operation import Operation
from ._time import Duration, deadline_ms, epoch_millis, millis, now_ms, optional_limit_millis

T = TypeVar("T")


@overload
def gate(
    name: str,
    answer: type[T],
    *,
    timeout: Duration | None = None,
    view: object = None,
    correlation_key: str | None = None,
) -> Operation[T]: ...
@overload
def gate(
    name: str,
    answer: object = Any,
    *,
    timeout: Duration | None = None,
    view: object = None,
    correlation_key: str | None = None,
) -> Operation[Any]: ...
def gate(
    name: str,
    answer: object = Any,
    *,
    timeout: Duration | None = None,
    view: object = None,
    correlation_key: str | None = None,
) -> Operation[Any]:
    """Waits for `loom resume ID NAME`. The host refuses an answer that does not fit the type `answer`.

    One that lost a race may be awaited again, and keeps its deadline.
    """
    request = _host.types.Gate(
        on=_host.text(name),
        timeout_ms=optional_limit_millis(timeout),
        correlation_key=None if correlation_key is None else _host.text(correlation_key),
        view=_json.encode_optional(view),
        answer_schema=_json.encode_optional(shape(answer).schema or None),
        options=None,
    )
    deadline: int | None = None

    def begin() -> Any:
        nonlocal deadline
        if deadline is not None:
            request.timeout_ms = max(deadline - now_ms(), 0)
        elif request.timeout_ms is not None:
            deadline = deadline_ms(request.timeout_ms)
        return _host.concurrent.suspend(request)

    return Operation(
        "loom.gate",
        begin,
        lambda text: parse(text, answer, "invalid_answer", f"the answer to `{name}`"),
        reopens=True,
    )


@overload
def receive(topic: str, message: type[T]) -> Operation[T]: ...
@overload
def receive(topic: str, message: object = Any) -> Operation[Any]: ...
def receive(topic: str, message: object = Any) -> Operation[Any]:
    """Takes the oldest unread message of `topic`. One that lost a race may be awaited again.

    A message that does not fit the type `message` is consumed, and fails with `invalid_message`.
    """
    shape(message)  # A type with no JSON form must not cost a message.
    return Operation(
        "loom.receive",
        lambda: _host.concurrent.receive(_host.text(topic)),
        lambda text: parse(text, message, "invalid_message", f"a message on `{topic}`"),
        reopens=True,
    )


def sleep(duration: Duration) -> Operation[None]:
    """Waits for `duration`, counted from the first `await`.

    Restarts do not move the deadline, and nor does awaiting it again after it lost a race.
    """
    ms = millis(duration)
    deadline: int | None = None

    def timer() -> Any:
        nonlocal deadline
        if deadline is not None:
            return _host.types.Timer_AtMs(deadline)
        deadline = deadline_ms(ms)
        return _host.types.Timer_AfterMs(ms)

    return _timer(timer)


def sleep_until(time: datetime | str | float) -> Operation[None]:
    """Waits until `time`, which may be past.

    A `datetime`, or its ISO text, needs a zone. A number is as from `time.time()`.
    """
    ms = epoch_millis(time)
    return _timer(lambda: _host.types.Timer_AtMs(ms))


def _timer(timer: Callable[[], Any]) -> Operation[None]:
    return Operation("loom.sleep", lambda: _host.concurrent.sleep(timer()), lambda _: None, reopens=True)
