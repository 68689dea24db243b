"""Embeds whole schema documents, such as pydantic's, in a larger schema.

A reference such as `#/$defs/Item` starts from the root, so the definitions of each document must move there.
"""

import itertools
from typing import Any

EMBEDDED = "$embedded"
"""Marks a place for a document. The value is a function that takes `is_output` and returns the document."""

_REFERENCE_PREFIX = "#/$defs/"


def embed_documents(schema: dict[str, Any], is_output: bool) -> dict[str, Any]:
    definitions: dict[str, Any] = dict(schema.get("$defs", {}))

    def expand(node: Any) -> Any:
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        keywords = {key: expand(item) for key, item in node.items() if key != EMBEDDED}
        if EMBEDDED not in node:
            return keywords
        return _move_definitions(node[EMBEDDED](is_output), definitions) | keywords

    root: dict[str, Any] = expand(schema)
    return root | {"$defs": definitions} if definitions else root


def without_root_reference(document: dict[str, Any]) -> dict[str, Any]:
    """The root of a recursive type is only a reference. A tool's clients expect to find `type` there."""
    if "$ref" not in document:
        return document
    target: dict[str, Any] = document["$defs"][document["$ref"].removeprefix(_REFERENCE_PREFIX)]
    return target | {key: item for key, item in document.items() if key != "$ref"}


def _move_definitions(document: dict[str, Any], gathered: dict[str, Any]) -> dict[str, Any]:
    """Adds the definitions of `document` to `gathered`, and returns the rest of the document."""
    own = document.get("$defs", {})
    # Two classes may have the same name. The definitions refer to each other, so all are renamed together.
    for number in itertools.count(1):
        suffix = f"_{number}" if number > 1 else ""
        references = {_REFERENCE_PREFIX + name: _REFERENCE_PREFIX + name + suffix for name in own}
        renamed = {name + suffix: _replace(item, references) for name, item in own.items()}
        if all(gathered.get(name, item) == item for name, item in renamed.items()):
            break
    gathered.update(renamed)
    return {key: _replace(item, references) for key, item in document.items() if key != "$defs"}


def _replace(node: Any, references: dict[str, str]) -> Any:
    match node:
        case dict():
            return {key: _replace(item, references) for key, item in node.items()}
        case list():
            return [_replace(item, references) for item in node]
        case str():
            return references.get(node, node)
    return node
