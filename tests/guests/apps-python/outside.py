"""Unit tests that run on ordinary CPython, where the SDK has no host."""

import asyncio
import unittest
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass, replace
from typing import Any, Self

import loom
from apps_entities import Account, ScratchPad, shopper
from apps_requests import QUOTE, Item, cart, packer
from apps_tools import price_of
from probe_projections import Payment, Revenue, Trail


class Importing(unittest.TestCase):
    def test_plain_code_runs(self) -> None:
        self.assertEqual(price_of("pear"), 4)
        self.assertEqual(asyncio.run(packer(Item("pear", 2))), "2 x pear")
        self.assertEqual(Account(balance=1).deposit(2), 3)
        self.assertEqual(ScratchPad().read(), [])

    def test_a_host_call_says_what_it_needs(self) -> None:
        calls: dict[str, Callable[[], object]] = {
            "loom.step": lambda: price_of.step("pear"),
            "loom.child": lambda: loom.child(cart),
            "loom.gate": lambda: loom.gate("go"),
            "loom.sleep": lambda: loom.sleep(1),
            "loom.handle": lambda: asyncio.run(cart()),
            "loom.until": lambda: asyncio.run(loom.until(lambda: True)),
            "loom.call": lambda: loom.call("shop", QUOTE, Item("pear")),
            "loom.entity": lambda: asyncio.run(shopper("ada")),
            "loom.entity.key": loom.entity.key,
            "loom.publish": lambda: loom.publish("order.placed"),
            "loom.set_attributes": lambda: loom.set_attributes({}),
            "loom.tool.is_cancelled": loom.tool.is_cancelled,
        }
        for name, call in calls.items():
            with self.subTest(name), self.assertRaisesRegex(RuntimeError, f"`{name}` works only when Loom"):
                call()


class Mistakes(unittest.TestCase):
    def test_a_class_that_cannot_be_an_entity_is_refused(self) -> None:
        classes = {
            "must be a dataclass": type("Plain", (), {}),
            "give `owner` a default": make_dataclass("Owned", [("owner", str)]),
            "would lose `count`": make_dataclass("Lossy", [("count", int, field(default=0, init=False))]),
            "has no handler": make_dataclass("Idle", []),
        }
        for message, kind in classes.items():
            with self.subTest(message), self.assertRaisesRegex(TypeError, message):
                loom.entity(kind)

    def test_a_wrong_method_is_refused(self) -> None:
        async def slow(self: object) -> None: ...

        with self.assertRaisesRegex(TypeError, "the query `slow` cannot await"):
            loom.entity.query(slow)
        with self.assertRaisesRegex(TypeError, "more than one argument"):
            loom.entity.handler(lambda self, first, second: None)
        with self.assertRaisesRegex(TypeError, "two methods called `deposit`"):

            @loom.entity
            @dataclass
            class Savings(Account):
                @loom.entity.query(name="deposit")
                def amount(self) -> None: ...

    def test_a_wrong_handle_is_refused(self) -> None:
        with self.assertRaisesRegex(AttributeError, "no handler or query `sell`; it has deposit, buy"):
            loom.entity(Account, "ada").sell()
        with self.assertRaisesRegex(TypeError, "is not an entity"):
            loom.entity(Item, "ada")
        with self.assertRaisesRegex(TypeError, "key must be a str"):
            loom.entity(Account, 7)  # type: ignore[call-overload]

    def test_a_wrong_declaration_is_refused(self) -> None:
        async def idle() -> None: ...

        with self.assertRaisesRegex(ValueError, "two requests called `quote`"):
            loom.flow(requests=[QUOTE, loom.request("quote")])(idle)
        with self.assertRaisesRegex(TypeError, "must be a list of `loom.request"):
            loom.flow(requests=["quote"])(idle)  # type: ignore[list-item]


class Projections(unittest.TestCase):
    def test_a_projection_is_a_plain_fold(self) -> None:
        events = [loom.Event("PAID", Payment(700, "pro")), loom.Event("PAID", Payment(50, "pro"))]
        self.assertEqual(loom.projection.fold(Revenue(), events), Revenue(2, 750, "pro"))

    def test_a_fold_keeps_only_the_json_and_leaves_its_arguments_alone(self) -> None:
        first = Trail()
        events: list[loom.Event[Any]] = [
            loom.Event("NOTED", (1, 2**70)),
            loom.Event("OTHER", ()),
            loom.Event("NOTED", ()),
        ]
        trail = loom.projection.fold(first, events)
        self.assertEqual([event[1] for event in trail.events], [[1, 2**70], []])
        self.assertEqual(trail.leaks, 0)
        self.assertEqual(first, Trail())
        self.assertEqual(events[0].payload, (1, 2**70))

    def test_a_handler_may_return_only_a_new_state(self) -> None:
        @loom.projection
        @dataclass(frozen=True)
        class Count:
            n: int = 0

            @loom.projection.on("SET")
            def set(self, event: loom.Event[Any]) -> Self:
                return replace(self, n=event.payload)

            @loom.projection.on("NUMBER")
            def number(self) -> int:
                return self.n + 1

            @loom.projection.on("BARE")
            def bare(self, payment: Payment) -> None: ...

        self.assertEqual(loom.projection.fold(Count(), [loom.Event("SET", 3)]), Count(3))
        mistakes = {
            "SET": "the new state of `count` is not valid: at `n`",
            "NUMBER": "`number` returned a `int`",
            "BARE": "annotate its argument as `loom.Event",
        }
        for event_type, message in mistakes.items():
            with self.subTest(event_type), self.assertRaisesRegex((TypeError, loom.Failure), message):
                loom.projection.fold(Count(), [loom.Event(event_type, "three")])

    def test_a_wrong_definition_is_refused(self) -> None:
        async def slow(self: object) -> None: ...

        with self.assertRaisesRegex(TypeError, "`slow` cannot await"):
            loom.projection.on("PAID")(slow)
        with self.assertRaisesRegex(TypeError, "name the types of the events"):
            loom.projection.on(slow)  # type: ignore[arg-type]
        with self.assertRaisesRegex(TypeError, "has no handler"):
            loom.projection(make_dataclass("Idle", []))
        with self.assertRaisesRegex(TypeError, "two handlers of `PAID`"):

            @loom.projection
            @dataclass
            class Twice(Revenue):
                @loom.projection.on("PAID")
                def again(self) -> None: ...


if __name__ == "__main__":
    unittest.main()
