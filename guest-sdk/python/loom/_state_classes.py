"""What entities and projections share. Each is a class whose fields are a state that is kept as JSON."""

import dataclasses
import inspect
import re
import sys
from typing import Any

from ._models import is_model
from ._tracebacks import Frame

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def check_state_class(kind: Any, noun: str, input_noun: str) -> None:
    """Raises unless the class has an initial state that survives JSON.

    `noun` is "entity" or "projection", and `input_noun` is what it handles: "request" or "event".
    """
    what = f"the {noun} `{kind.__name__}`"
    if is_model(kind):
        fields = vars(kind)["__pydantic_fields__"]
        required = [field_name for field_name, field in fields.items() if field.is_required()]
    elif "__dataclass_fields__" in vars(kind):
        required = []
        for field in dataclasses.fields(kind):
            if not field.init:
                raise TypeError(
                    f"{what} would lose `{field.name}` after each {input_noun}; "
                    "remove `init=False`, or make it a property"
                )
            if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
                required.append(field.name)
    else:
        raise TypeError(
            f"{what} must be a dataclass or a pydantic model; put `@dataclass` below `@loom.{noun}`"
        )
    if required:
        raise TypeError(f"{what} needs an initial state; give `{required[0]}` a default")


def default_id(kind: type) -> str:
    """Returns the class's name in snake case."""
    return _WORD_BOUNDARY.sub("_", kind.__name__).lower()


def members_of(kind: type) -> dict[str, object]:
    """Returns the class's attributes, including inherited ones."""
    members: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        members.update(vars(base))
    return members


def origin_of(kind: type) -> Frame | None:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    line = getattr(kind, "__firstlineno__", None)
    return Frame(path, line, kind.__name__) if path and line else None


def docstring_of(kind: type) -> str | None:
    text = kind.__doc__
    # `@dataclass` gives a class that has no docstring its signature as one.
    if text is None or text.startswith(f"{kind.__name__}("):
        return None
    return inspect.cleandoc(text)
