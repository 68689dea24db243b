"""The program that `tests/scenarios/python_requests.rs` deploys."""

import apps_entities
import apps_requests
import apps_tools

__all__ = ["apps_entities", "apps_requests", "apps_tools"]
