"""Strict mypy must accept this file. Each `type: ignore` marks a line that it must refuse."""

from collections.abc import Generator
from typing import Any, assert_type

import awkward_client
import shop_client
from loom_client import AsyncClient, Client, Event, Execution, ExecutionSummary, Row, Schedule, Worker
from loom_client.testing import TestServer


def use_the_plain_client(server: TestServer) -> None:
    client = server.client
    execution = client.start("order", {"item": "lamp"}, id="o-1", after="1h")
    assert_type(execution, Execution[Any])
    assert_type(execution.events(after="0:1"), Generator[Event, None, None])
    assert_type(next(client.list(status="failed")), ExecutionSummary)
    assert_type(client.schedules.set("daily", flow="order", cron="0 9 * * *", time_zone="UTC"), Schedule)
    client.start("order", idd="o-1")  # type: ignore[call-arg]
    client.list(status="broken")  # type: ignore[arg-type]
    execution.send(7)  # type: ignore[arg-type]


def serve_end_users(client: Client) -> None:
    assert_type(client.mint_token(entity=("counter", "k"), allow=["watch", "call"])["token"], str)
    assert_type(client.execution("o-1").link("approval", for_="boss")["url"], str)
    assert_type(next(client.projections.rows("revenue", where={"plan": "pro", "cents": {"gte": 5}})), Row)
    assert_type(client.projections.totals("revenue", sum=["cents"])["total"]["count"], int)
    client.views.act(next(client.views.watch("account", execution="o-1")), "root-1", {"cents": 7})
    client.mint_token(execution="o-1", allow=["read"])  # type: ignore[list-item]
    client.projections.page("revenue", where={"cents": {"above": 5}})  # type: ignore[dict-item]
    client.tenants.set("acme", budget={"cost": 1})  # type: ignore[arg-type]


def use_the_generated_client() -> None:
    shop = shop_client.ProjectClient(Client())
    order = shop.order.start({"item": "lamp", "cents": 900}, id="o-1")
    assert_type(order.result(), str)
    assert_type(shop.cart.execution("c-1").request_add("lamp"), int)
    assert_type(shop.counter("visits").add(1), int)
    shop.order.start({"item": "lamp"})  # type: ignore[typeddict-item]
    shop.order.run()  # type: ignore[call-arg]
    shop.cart.execution("c-1").send_close(1)  # type: ignore[arg-type]
    shop.counter("visits").subtract(1)  # type: ignore[attr-defined]


async def use_it_with_asyncio() -> None:
    shop = shop_client.AsyncProjectClient(AsyncClient())
    cart, count = await shop.cart.start_with_request_add(None, "lamp")
    assert_type(count, int)
    assert_type(await cart.request_add("desk"), int)
    assert_type(await (await shop.order.start({"item": "lamp", "cents": 900})).result(), str)


def use_awkward_schemas(project: awkward_client.ProjectClient) -> None:
    tree = project.class_.run({"value": 1, "children": [{"value": 2, "colour": "red"}], "colour": None})
    assert_type(tree["children"][0]["children"][0]["value"], int)
    project.class_.run({"value": 1, "colour": "blue"})  # type: ignore[typeddict-item]

    execution = project.class_.execution("c-1")
    execution.request_result({"id": 2**63, "kind": "circle", "radius": 1.5, "node": "n"})
    execution.request_result({"id": 1, "kind": "label", "text": None})
    execution.request_result({"id": 1, "kind": "circle"})  # type: ignore[typeddict-item]
    chain = execution.request_say_hi({"from": "a", "a-b": 1, "__private": "b"})
    assert_type(chain["next"]["counts"], dict[str, int])
    execution.send_order_paid(1)
    execution.send_order_paid_("one")


def render(input: awkward_client.N3dRenderInput) -> int:
    return len(input["scene"])


handler: awkward_client.N3dRenderHandler = render
worker = Worker("media", {"3d-render": handler})
