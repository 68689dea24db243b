"""Imported only once a flow runs, from a package with no `__init__.py`."""

ANSWER = 42
