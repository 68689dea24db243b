"""The JSON Schema keywords that `Annotated` adds to a type."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._shapes import Reading, Shape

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
"""For each keyword, the values that it applies to and the test of their size."""

_OTHER_KEYWORDS = """
    additionalItems additionalProperties allOf anyOf const contains contentEncoding contentMediaType
    contentSchema default definitions dependencies dependentRequired dependentSchemas deprecated description
    else enum examples format if items maxContains maxProperties minContains minProperties multipleOf not
    oneOf pattern patternProperties prefixItems properties propertyNames readOnly required then title type
    unevaluatedItems unevaluatedProperties uniqueItems writeOnly
"""
_KEYWORDS = {*_BOUNDS, *_OTHER_KEYWORDS.split()}


def _keywords(extras: Iterable[object]) -> dict[str, Any]:
    """Refuses what looks like a rule but would check nothing."""
    keywords: dict[str, Any] = {}
    for extra in extras:
        if isinstance(extra, Mapping):
            keywords.update(extra)
        elif not isinstance(extra, str):
            raise TypeError(
                f"`{extra!r:.60}` in `Annotated` would check nothing; "
                'give JSON Schema keywords in a dict, such as {"minimum": 0}'
            )
    for key in keywords:
        if key not in _KEYWORDS and not str(key).startswith(("x-", "$")):
            raise TypeError(f"`{key}` is not a JSON Schema keyword; correct it, or start it with `x-`")
    return keywords


class Constrained(Shape):
    """The host checks inputs and answers against the schema. Bounds are checked here too, for the rest."""

    def __init__(self, inner: Shape, extras: Iterable[object]) -> None:
        keywords = _keywords(extras)
        super().__init__(inner.name, inner.schema | keywords)
        self._inner = inner
        self._bounds = {key: bound for key, bound in keywords.items() if key in _BOUNDS}

    def bare(self) -> Shape:
        return self._inner.bare()

    def could_be(self, value: Any) -> bool:
        return self._inner.could_be(value)

    def load(self, value: Any, reading: Reading) -> Any:
        for keyword, bound in self._bounds.items():
            kinds, holds = _BOUNDS[keyword]
            if type(value) in kinds and not holds(value if kinds is _NUMBER else len(value), bound):
                raise ValueError(f"{value!r:.60} breaks the rule `{keyword}: {bound}`")
        return self._inner.load(value, reading)
