"""The Rust probe's projections, which must give the same rows."""

from dataclasses import astuple, dataclass, field
from typing import Any

import loom


@dataclass
class Payment:
    cents: int
    plan: str


@loom.projection
@dataclass
class Revenue:
    payments: int = 0
    cents: int = 0
    plan: str | None = None

    @loom.projection.on("PAID")
    def paid(self, event: loom.Event[Payment]) -> None:
        self.payments += 1
        self.cents += event.payload.cents
        self.plan = event.payload.plan

    @loom.projection.on("REFUNDED", "CHARGED_BACK")
    def reversed(self) -> None:
        self.cents = 0


@loom.projection(id="trail", version="1")
@dataclass
class Trail:
    events: list[Any] = field(default_factory=list)
    leaks: int = 0
    """Counts the events that saw `scratch`, which is not in the JSON."""

    @loom.projection.on("NOTED", "STEP_COMPLETED")
    def record(self, event: loom.Event[Any]) -> None:
        self.events.append(astuple(event))
        self.leaks += hasattr(self, "scratch")
        self.scratch = True
