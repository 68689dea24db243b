"""The operations that wait for an external event: gates, messages and timers."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar, overload

from . import _exports, _host, _json
from ._failure import parse
from ._hints import schema_of, shape_of
from ._immediate import emit
from ._operation import Operation, Skip
from ._time import Duration, deadline_ms, epoch_millis, millis, now_ms, optional_non_negative_millis

T = TypeVar("T")

_MAX_REASON_LENGTH = 1000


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
    """Opens the gate `name` and waits for an answer, which `loom resume ID NAME` gives.

    A gate that lost a race can be awaited again, and it keeps its original deadline.

    Args:
        answer: The type of the answer. The host rejects an answer that does not match it.
        timeout: If no answer arrives within this time, the gate raises the failure `loom.timeout`.
        view: The data that the approver sees.
        correlation_key: A key that an external system knows, such as a ticket number.
    """
    _host.require_role("flow", "loom.gate")
    request = _host.types.Gate(
        on=_host.wit_string(name),
        timeout_ms=optional_non_negative_millis(timeout),
        correlation_key=None if correlation_key is None else _host.wit_string(correlation_key),
        view=_json.encode_optional(view),
        answer_schema=_json.encode_optional(schema_of(answer) or None),
        options=None,
    )
    deadline: int | None = None

    def open_handle() -> Any:
        nonlocal deadline
        if deadline is not None:
            request.timeout_ms = max(deadline - now_ms(), 0)
        elif request.timeout_ms is not None:
            deadline = deadline_ms(request.timeout_ms)
        return _host.concurrent.suspend(request)

    return Operation(
        "loom.gate",
        open_handle,
        lambda text: parse(text, answer, "invalid_answer", f"the answer to `{name}`"),
        can_reopen=True,
    )


@overload
def receive(topic: str, message: type[T]) -> Operation[T]: ...
@overload
def receive(topic: str, message: object = Any) -> Operation[Any]: ...
def receive(topic: str, message: object = Any) -> Operation[Any]:
    """Takes the oldest unread message of `topic`. If there is none, waits for one.

    If the flow declares the topic, `message` defaults to the declared type, and the call skips each message
    that fails that type's validation. Any other message that does not match `message` is consumed, and the
    call raises the failure `invalid_message`. A `receive` that lost a race can be awaited again.
    """
    # Reject a type that JSON cannot represent before a message is consumed.
    shape_of(message)

    def parse_message(text: str) -> Any:
        declared = _exports.running_flow().topics.get(topic, Any)
        if declared is not Any:
            valid = _parse_or_skip(topic, text, declared)
            if message is Any or message == declared:
                return valid
        return parse(text, message, "invalid_message", f"a message on `{topic}`")

    return Operation(
        "loom.receive",
        lambda: _host.concurrent.receive(_host.wit_string(topic)),
        parse_message,
        can_reopen=True,
    )


def _parse_or_skip(topic: str, text: str, declared: object) -> Any:
    """The host has checked the schema, but a validator or a `__post_init__` may still refuse the message."""
    try:
        return _json.decode(text, declared)
    except Exception as error:
        reason = str(error) or type(error).__name__
    emit("message.refused", {"topic": topic, "reason": reason[:_MAX_REASON_LENGTH]})
    raise Skip


def sleep(duration: Duration) -> Operation[None]:
    """Waits for `duration`, counted from the first `await`.

    The timer is durable, so a restart does not reset it. A timer that lost a race can be awaited again, and
    it keeps its original deadline.
    """
    ms = millis(duration)
    deadline: int | None = None

    def timer() -> Any:
        nonlocal deadline
        if deadline is not None:
            return _host.types.Timer_AtMs(deadline)
        deadline = deadline_ms(ms)
        return _host.types.Timer_AfterMs(ms)

    return _timer_operation(timer)


def sleep_until(time: datetime | str | float) -> Operation[None]:
    """Waits until `time`, which may be in the past. The timer is durable.

    A `datetime` or an ISO 8601 string must include a time zone. A number is seconds since 1970, as returned
    by `time.time()`.
    """
    ms = epoch_millis(time)
    return _timer_operation(lambda: _host.types.Timer_AtMs(ms))


def _timer_operation(timer: Callable[[], Any]) -> Operation[None]:
    return Operation("loom.sleep", lambda: _host.concurrent.sleep(timer()), lambda _: None, can_reopen=True)
