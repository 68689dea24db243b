"""Choosing the member of a union that a value was written from.

JSON does not name a value's class, so the members are compared by what each would do to the value.
A key that a member would drop never counts in its favour, and a tie between two classes is refused.
"""

from typing import Any, NamedTuple

from ._records import Record
from ._shapes import Choice, Reading, Shape

_LONGEST_REASON = 300


class _Fit(NamedTuple):
    member: Shape
    value: Any
    reading: Reading


class Union(Shape):
    def __init__(self, members: list[Shape]) -> None:
        name = " | ".join(member.name for member in members)
        super().__init__(name, {"anyOf": [member.schema for member in members]})
        self._members: list[Shape] = []
        for member in members:
            # An alias can put one union inside another.
            self._members += member._members if isinstance(member, Union) else [member]

    def could_be(self, value: Any) -> bool:
        return any(member.could_be(value) for member in self._members)

    def load(self, value: Any, reading: Reading) -> Any:
        candidates = [member for member in self._members if member.could_be(value)]
        if not candidates:
            raise ValueError(f"expected {self.name}, not {value!r:.60}")
        if len(candidates) == 1:
            return candidates[0].load(value, reading)
        key = (id(self), id(value))
        if key not in reading.unions:
            try:
                reading.unions[key] = _choose(candidates, value, reading)
            except ValueError as error:
                reading.unions[key] = str(error)
        fit = reading.unions[key]
        if isinstance(fit, str):
            raise ValueError(fit)
        reading.add(fit.reading)
        return fit.value


def _choose(candidates: list[Shape], value: Any, outer: Reading) -> _Fit:
    fits = []
    reasons = []
    for member in candidates:
        reading = Reading(unions=outer.unions)
        try:
            fits.append(_Fit(member, member.load(value, reading), reading))
        except ValueError as error:
            reasons.append(f"as {member.name}, {error!s:.{_LONGEST_REASON}}")
    if whole := [fit for fit in fits if not fit.reading.dropped]:
        return _closest(whole)
    for fit in fits:
        if all(_outranks(fit.member, rival, value) for rival in candidates if rival is not fit.member):
            return fit
        reasons.append(f"as {fit.member.name}, the key `{fit.reading.dropped[0]:.60}` would be lost")
    raise ValueError("; ".join(reasons))


def _closest(fits: list[_Fit]) -> _Fit:
    """The fit that changes the value least, or else the first."""
    # In `Order | dict`, the `dict` is for values that are no order, although it would change none.
    makes_classes = bool(fits[0].reading.classes)
    fits = [fit for fit in fits if bool(fit.reading.classes) == makes_classes]
    best = min(fits, key=lambda fit: fit.reading.changes)
    for fit in fits:
        if fit.reading.changes == best.reading.changes and fit.reading.classes != best.reading.classes:
            raise ValueError(
                f"the value fits both {best.member.name} and {fit.member.name}; "
                "tell them apart, as with a `Literal` field that has another value in each"
            )
    return best


def _outranks(member: Shape, rival: Shape, value: Any) -> bool:
    """Whether the keys that `member` keeps are enough to show that `value` is no `rival`."""
    member = member.bare()
    rival = rival.bare()
    if not isinstance(member, Record) or not isinstance(rival, Record):
        return False
    for name in member.fields.keys() & rival.fields.keys() & value.keys():
        tag = rival.fields[name].bare()
        if isinstance(tag, Choice) and not tag.could_be(value[name]):
            return True
    return member.known_keys(value) > rival.known_keys(value)
