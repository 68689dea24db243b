"""Chooses the member of a union that a JSON value belongs to.

JSON does not name a value's class, so this module loads the value as each member and compares how much each
one alters it. Dropping a key never counts in a member's favour. If two classes match equally well, the value
is rejected.
"""

from typing import Any, NamedTuple

from ._models import Model
from ._records import Record
from ._shapes import Enumeration, LoadReport, Shape

_MAX_REASON_LENGTH = 300


class _Match(NamedTuple):
    """The result of loading a value as one member of a union."""

    member: Shape
    value: Any
    report: LoadReport


class Union(Shape):
    def __init__(self, members: list[Shape]) -> None:
        name = " | ".join(member.name for member in members)
        super().__init__(name, {"anyOf": [member.schema for member in members]})
        self._members: list[Shape] = []
        for member in members:
            # Flatten nested unions, which a type alias can create.
            self._members += member._members if isinstance(member, Union) else [member]

    def might_match(self, value: Any) -> bool:
        return any(member.might_match(value) for member in self._members)

    def load(self, value: Any, report: LoadReport) -> Any:
        candidates = [member for member in self._members if member.might_match(value)]
        if not candidates:
            raise ValueError(f"expected {self.name}, not {value!r:.60}")
        if len(candidates) == 1:
            return candidates[0].load(value, report)
        key = (id(self), id(value))
        if key not in report.union_cache:
            try:
                report.union_cache[key] = _choose(candidates, value, report)
            except ValueError as error:
                report.union_cache[key] = str(error)
        match = report.union_cache[key]
        if isinstance(match, str):
            raise ValueError(match)
        report.add(match.report)
        return match.value


def _choose(candidates: list[Shape], value: Any, outer: LoadReport) -> _Match:
    matches = []
    reasons = []
    for member in candidates:
        report = LoadReport(union_cache=outer.union_cache)
        try:
            matches.append(_Match(member, member.load(value, report), report))
        except ValueError as error:
            reasons.append(f"as {member.name}, {error!s:.{_MAX_REASON_LENGTH}}")
    if lossless := [match for match in matches if not match.report.dropped_keys]:
        return _closest(lossless)
    # Every match drops a key. Accept one only if the keys that it keeps rule out all the other members.
    for match in matches:
        if all(_rules_out(match.member, other, value) for other in candidates if other is not match.member):
            return match
        reasons.append(f"as {match.member.name}, the key `{match.report.dropped_keys[0]:.60}` would be lost")
    raise ValueError("; ".join(reasons))


def _closest(matches: list[_Match]) -> _Match:
    """Returns the match that changes the value least. In a tie, returns the first."""
    # The first match decides between classes and plain JSON. Otherwise the `dict` in `Order | dict` would
    # win, because it never changes a value. It is meant only for values that are not an `Order`.
    makes_classes = bool(matches[0].report.classes)
    matches = [match for match in matches if bool(match.report.classes) == makes_classes]
    best = min(matches, key=lambda match: match.report.changes)
    for match in matches:
        if match.report.changes == best.report.changes and match.report.classes != best.report.classes:
            raise ValueError(
                f"the value fits both {best.member.name} and {match.member.name}; "
                "to tell them apart, give each a `Literal` field with a different value"
            )
    return best


def _rules_out(member: Shape, other: Shape, value: Any) -> bool:
    """Returns true if the keys that `member` keeps prove that `value` does not belong to `other`."""
    member = member.unconstrained()
    other = other.unconstrained()
    if not isinstance(member, Record | Model) or not isinstance(other, Record | Model):
        return False
    for name in member.fields.keys() & other.fields.keys() & value.keys():
        tag = other.fields[name].unconstrained()
        if isinstance(tag, Enumeration) and not tag.might_match(value[name]):
            return True
    return member.known_keys(value) > other.known_keys(value)
