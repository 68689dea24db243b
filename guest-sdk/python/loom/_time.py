"""Converts durations and times into the milliseconds that the host uses."""

import math
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

Duration: TypeAlias = float | timedelta
"""A number of seconds, as in asyncio, or a `timedelta`."""

_MAX_MS = 2**64 - 1
_LAST_SECOND = datetime.max.replace(tzinfo=UTC).timestamp()


def clamped_millis(seconds: float) -> int:
    """Converts seconds to milliseconds, clamped to the range of a `u64`.

    It rounds up, so that a wait is never shorter than requested. It first rounds to the nearest
    microsecond, so that floating-point error does not add a millisecond.
    """
    return math.ceil(min(max(round(seconds * 1000, 3), 0), _MAX_MS))


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def _seconds(duration: Duration) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not _is_number(seconds):
        raise TypeError(f"a duration is a number of seconds or a `timedelta`, not {duration!r:.60}")
    if math.isnan(seconds):
        raise ValueError("a duration cannot be NaN")
    return float(seconds)


def millis(duration: Duration) -> int:
    """Converts a delay. A negative delay points to a time that has passed, so it becomes zero."""
    return clamped_millis(_seconds(duration))


def non_negative_millis(duration: Duration) -> int:
    """Converts a timeout or a backoff. It rejects a negative one, which other libraries read as no limit."""
    if _seconds(duration) < 0:
        raise ValueError(f"a timeout or a backoff cannot be negative, but got {duration!r:.60}")
    return millis(duration)


def optional_non_negative_millis(duration: Duration | None) -> int | None:
    return None if duration is None else non_negative_millis(duration)


def optional_millis(duration: Duration | None) -> int | None:
    return None if duration is None else millis(duration)


def epoch_millis(moment: Any) -> int:
    """Converts a `datetime`, an ISO 8601 string, or seconds since 1970 into milliseconds since 1970."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    if isinstance(moment, datetime):
        if moment.utcoffset() is None:
            raise ValueError(f"the time {moment} has no time zone; add one, as in `datetime.now(UTC)`")
        return clamped_millis(moment.timestamp())
    if not _is_number(moment):
        raise TypeError(
            f"a time must be a `datetime`, an ISO 8601 string or seconds since 1970, not {moment!r:.60}"
        )
    # This catches a time in milliseconds, which falls after the year 9999 when it is read as seconds.
    if not 0 <= float(moment) <= _LAST_SECOND and moment != math.inf:
        raise ValueError(f"{moment!r:.60} is out of range; give a time between 1970 and 9999, in seconds")
    return clamped_millis(float(moment))


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def deadline_ms(after_ms: int) -> int:
    return min(now_ms() + after_ms, _MAX_MS)
