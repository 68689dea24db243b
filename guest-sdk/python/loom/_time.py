"""Durations as the host counts them."""

import math
import time
from datetime import timedelta
from typing import TypeAlias

Duration: TypeAlias = float | timedelta
"""A number is seconds, as in asyncio."""

_MAX_MS = 2**64 - 1


def millis(duration: Duration) -> int:
    """Rounds up, so that no wait is shorter than was asked, but not for a float's own error."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not hasattr(seconds, "__round__"):
        raise TypeError(f"a duration is a number of seconds or a `timedelta`, not {duration!r:.60}")
    return math.ceil(min(max(round(seconds * 1000, 3), 0), _MAX_MS))


def optional_millis(duration: Duration | None) -> int | None:
    return None if duration is None else millis(duration)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def deadline_ms(after_ms: int) -> int:
    return min(now_ms() + after_ms, _MAX_MS)
