"""Durations as the host counts them."""

import math
from datetime import timedelta
from typing import TypeAlias

Duration: TypeAlias = float | timedelta
"""A number is seconds, as in asyncio."""


def millis(duration: Duration) -> int:
    """Rounds up, so that no wait is shorter than was asked, but not for a float's own error."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return math.ceil(min(max(round(seconds * 1000, 3), 0), 2**64 - 1))


def optional_millis(duration: Duration | None) -> int | None:
    return None if duration is None else millis(duration)
