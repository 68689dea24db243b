"""Durations and times as the host counts them."""

import math
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

Duration: TypeAlias = float | timedelta
"""A number is seconds, as in asyncio."""

_MAX_MS = 2**64 - 1
_LAST_SECOND = datetime.max.replace(tzinfo=UTC).timestamp()


def clamped_millis(seconds: float) -> int:
    """Rounds up, so that no wait is shorter than was asked, but not for a float's own error."""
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
    """A pause. A negative one is what is left until a time that has passed, so it is no wait at all."""
    return clamped_millis(_seconds(duration))


def limit_millis(duration: Duration) -> int:
    """A timeout or a backoff. A negative one is refused, as other libraries take it to mean no limit."""
    if _seconds(duration) < 0:
        raise ValueError(f"{duration!r:.60} is negative, which a timeout or a backoff cannot be")
    return millis(duration)


def optional_limit_millis(duration: Duration | None) -> int | None:
    return None if duration is None else limit_millis(duration)


def optional_millis(duration: Duration | None) -> int | None:
    return None if duration is None else millis(duration)


def epoch_millis(moment: Any) -> int:
    """Takes a `datetime`, its ISO text, or seconds since 1970."""
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    if isinstance(moment, datetime):
        if moment.utcoffset() is None:
            raise ValueError(f"the time {moment} has no zone; give it one, as `datetime.now(UTC)` does")
        return clamped_millis(moment.timestamp())
    if not _is_number(moment):
        raise TypeError(f"a time is a `datetime`, ISO text or seconds since 1970, not {moment!r:.60}")
    # Milliseconds that are taken for seconds land after the year 9999.
    if not 0 <= float(moment) <= _LAST_SECOND and moment != math.inf:
        raise ValueError(f"{moment!r:.60} is not a time from 1970 to 9999, counted in seconds")
    return clamped_millis(float(moment))


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def deadline_ms(after_ms: int) -> int:
    return min(now_ms() + after_ms, _MAX_MS)
