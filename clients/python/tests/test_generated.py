"""The files that `loom client --lang python` has written work when they run."""

import asyncio
import typing

import awkward_client
import pytest
import shop_client
from loom_client import AsyncClient, Client
from loom_client.testing import TestServer


@pytest.mark.usefixtures("client")
def test_both_kinds_of_client() -> None:
    with Client() as client:
        shop = shop_client.ProjectClient(client)
        assert shop.order.run({"item": "lamp", "cents": 900}) == "paid 900"
        assert shop.counter("typed").add(2) == 2

        cart = shop.cart.start()
        assert cart.request_add("lamp") == 1
        cart.send_close("thanks")

    async def main() -> None:
        async with AsyncClient() as client:
            shop = shop_client.AsyncProjectClient(client)
            assert await shop.cart.execution(cart.id).result() == {"items": ["lamp"], "note": "thanks"}
            other, count = await shop.cart.start_with_request_add(None, "desk")
            assert (count, await other.request_add("chair")) == (1, 2)

    asyncio.run(main())


@pytest.mark.loom("awkward")
def test_awkward_names_reach_what_they_name(loom_server: TestServer) -> None:
    project = awkward_client.ProjectClient(loom_server.client)
    assert project.class_.run({"value": 1}) == {"value": 1}
    assert (project.add_item.run(), project.add_item_.run()) == ("plain", "dashed")
    entity = project.client_("key")
    outputs = [entity.import_(), entity.str_(), entity.init(), entity.gr_e(), entity.n1st()]
    assert outputs == ["import", "str", "init", "size", "first"]


def test_a_users_text_stays_text() -> None:
    nasty = '*/ throw 1; /* """; raise SystemExit(3) # \\N \\u \r\u2028 ${x} \0 @ts-expect-error \\'
    assert awkward_client.ClassFlow.__doc__ == nasty
    assert nasty in typing.get_type_hints(awkward_client.ClassSayHiInput)
    assert nasty in typing.get_args(typing.get_args(typing.get_type_hints(awkward_client.Node_)["colour"])[0])
