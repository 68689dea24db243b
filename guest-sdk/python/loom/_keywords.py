"""Supports JSON Schema keywords in `Annotated`, as in `Annotated[int, {"minimum": 0}]`."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._shapes import LoadReport, Shape

_NUMBER = (int, float)
_BOUNDS: dict[str, tuple[tuple[type, ...], Callable[[Any, Any], bool]]] = {
    "minimum": (_NUMBER, operator.ge),
    "maximum": (_NUMBER, operator.le),
    "exclusiveMinimum": (_NUMBER, operator.gt),
    "exclusiveMaximum": (_NUMBER, operator.lt),
    "minLength": ((str,), operator.ge),
    "maxLength": ((str,), operator.le),
    "minItems": ((list,), operator.ge),
    "maxItems": ((list,), operator.le),
}
"""Maps each keyword to the types that it applies to, and the comparison that a number or length must pass."""

_OTHER_KEYWORDS = """
    additionalItems additionalProperties allOf anyOf const contains contentEncoding contentMediaType
    contentSchema default definitions dependencies dependentRequired dependentSchemas deprecated description
    else enum examples format if items maxContains maxProperties minContains minProperties multipleOf not
    oneOf pattern patternProperties prefixItems properties propertyNames readOnly required then title type
    unevaluatedItems unevaluatedProperties uniqueItems writeOnly
"""
_KEYWORDS = {*_BOUNDS, *_OTHER_KEYWORDS.split()}


def _collect_keywords(extras: Iterable[object]) -> dict[str, Any]:
    """Merges the metadata of an `Annotated` into one dict of keywords.

    Raises `TypeError` for metadata that looks like a constraint but that nothing would enforce.
    """
    keywords: dict[str, Any] = {}
    for extra in extras:
        if isinstance(extra, Mapping):
            keywords.update(extra)
        elif not isinstance(extra, str):
            raise TypeError(
                f"`{extra!r:.60}` in `Annotated` would not be enforced; "
                'give JSON Schema keywords in a dict, such as {"minimum": 0}'
            )
    for key in keywords:
        if key not in _KEYWORDS and not str(key).startswith(("x-", "$")):
            raise TypeError(f"`{key}` is not a JSON Schema keyword; correct it, or start it with `x-`")
    return keywords


class Constrained(Shape):
    """A shape with extra JSON Schema keywords.

    The host checks inputs and gate answers against the whole schema. Other values, such as messages and
    outputs, do not get that check, so `load` enforces the keywords that bound a number or a length.
    """

    def __init__(self, inner: Shape, extras: Iterable[object]) -> None:
        keywords = _collect_keywords(extras)
        super().__init__(inner.name, inner.schema | keywords)
        self._inner = inner
        self._bounds = {key: bound for key, bound in keywords.items() if key in _BOUNDS}

    def unconstrained(self) -> Shape:
        return self._inner.unconstrained()

    def might_match(self, value: Any) -> bool:
        return self._inner.might_match(value)

    def load(self, value: Any, report: LoadReport) -> Any:
        for keyword, bound in self._bounds.items():
            kinds, compare = _BOUNDS[keyword]
            if type(value) not in kinds:
                continue
            size = value if kinds is _NUMBER else len(value)
            if not compare(size, bound):
                raise ValueError(f"{value!r:.60} breaks the rule `{keyword}: {bound}`")
        return self._inner.load(value, report)
