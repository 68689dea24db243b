"""Each of the client's calls, on a server that responds."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import httpx
import pytest
from loom_client import (
    ApiError,
    AsyncClient,
    Client,
    ExecutionFailed,
    LoomError,
    Message,
    Request,
    RequestFailed,
    WaitTimeout,
)
from loom_client.testing import TestServer


@pytest.mark.usefixtures("client")
def test_the_manuals_first_example() -> None:
    with Client() as client:
        order = client.start("order", {"item": "lamp", "cents": 900}, id="o-1")
        assert order.result() == "paid 900"

        cart = client.start("cart")
        assert cart.request("add", "lamp") == 1
        cart.send("close", "thanks")

        assert client.entity("counter", "visits").request("add", 2) == 2
    assert not order.joined


@pytest.mark.usefixtures("client")
def test_asyncio() -> None:
    async def main() -> None:
        async with AsyncClient() as client:
            counter = client.entity("counter", "together")
            totals = await asyncio.gather(*(counter.request("add", 1) for _ in range(20)))
            assert sorted(totals) == list(range(1, 21))
            echo = await client.start("echo", "hi", id="async-1")
            assert [event["eventType"] async for event in echo.events()][-1] == "EXECUTION_COMPLETED"
            assert await echo.result() == "hi"
            assert [row["executionId"] async for row in client.list(id_prefix="async-")] == ["async-1"]

    asyncio.run(main())


def test_values_arrive_whole(client: Client) -> None:
    @dataclass
    class Bill:
        total: Decimal
        due: datetime

    value = {"large": [2**53 + 1, -(10**40) - 1], "text": "a\u2028b\x85é😀", "nothing": None}
    echo = client.start("echo", value)
    assert echo.result() == value
    assert list(echo.events())[-1]["payload"]["output"] == value
    bill = Bill(Decimal("1.10"), datetime(2030, 1, 1, tzinfo=UTC))
    assert client.run("echo", bill) == {"total": "1.10", "due": "2030-01-01T00:00:00+00:00"}


@pytest.mark.parametrize("key", ["..", ".", "a/b", "a?b", "a?c", "50% é"])
def test_a_key_is_one_segment_of_the_path(client: Client, key: str) -> None:
    assert client.entity("counter", key).request("add", 3) == 3
    assert client.entity("counter", key).request("get") == 3


def test_a_start_joins_and_carries_a_first_message_or_request(client: Client) -> None:
    assert client.run("cart", message=Message("close", "at once")) == {"items": [], "note": "at once"}
    cart, count = client.start_with_request("cart", None, Request("add", "lamp"), id="c-1")
    assert (cart.joined, count) == (False, 1)
    cart, count = client.start_with_request("cart", None, Request("add", "desk"), id="c-1")
    assert (cart.joined, count) == (True, 2)
    assert client.run("echo", 1, id="again") == 1
    assert client.run("echo", 2, id="again", if_ended="anew") == 2


def test_failures_and_refusals_have_their_codes(client: Client) -> None:
    with pytest.raises(ExecutionFailed) as failed:
        client.run("refuse", id="r-1")
    assert (failed.value.id, failed.value.code, failed.value.data) == ("r-1", "sold-out", {"left": 0})

    cart = client.start("cart")
    with pytest.raises(RequestFailed) as refused:
        cart.request("refuse")
    assert (refused.value.code, refused.value.data) == ("no", 7)
    with pytest.raises(ApiError) as invalid:
        cart.request("add", 1)
    assert (invalid.value.status, invalid.value.code) == (400, "invalid")

    cart.cancel("no longer wanted")
    with pytest.raises(ExecutionFailed, match=r"loom\.cancelled: no longer wanted"):
        cart.result()
    with pytest.raises(ApiError, match="too late"):
        cart.cancel()


def test_a_wait_that_times_out_can_be_taken_up_again(client: Client) -> None:
    cart, _ = client.start_with_request("cart", None, Request("add", "lamp"))
    with pytest.raises(WaitTimeout, match="is still"):
        cart.result(timeout=0.1)
    with pytest.raises(WaitTimeout) as timeout:
        cart.request("wait", timeout="300ms")
    cart.send("go", "gone")
    assert cart.request("wait", id=timeout.value.id) == "gone"


def test_a_stream_carries_a_tools_progress(client: Client) -> None:
    deltas = []
    relay = client.start("relay")
    for event in relay.events(on_progress=lambda progress: deltas.append(progress["delta"])):
        if event["sequence"] == 0:
            relay.send("go", 2)
    assert deltas == ["halfway"]


def test_gates(client: Client) -> None:
    review = client.start("review")
    gate = review.wait_for_gate("approval")
    assert gate["view"] == "first"
    review.answer("approval", "yes", view_digest=gate["viewDigest"])
    assert review.wait_for_gate("approval#1")["view"] == "second"
    with pytest.raises(ApiError, match="stale"):
        review.answer("approval", "again", view_digest=gate["viewDigest"])
    assert client.answer(review.id, "by key") == review.id
    assert review.result() == ["yes", "by key"]
    with pytest.raises(LoomError, match="is completed, and has no open gate"):
        review.wait_for_gate("approval")


def test_a_token_that_cannot_read_still_runs_and_answers(shop: TestServer, client: Client) -> None:
    grant = {"name": "narrow", "grant": {"actions": ["start", "answer"]}}
    with httpx.Client(headers={"authorization": f"Bearer {shop.token}"}, trust_env=False) as http:
        token = http.post(f"{shop.url}/v1/tokens", content=json.dumps(grant)).json()["token"]
    with Client(token=token) as narrow:
        assert narrow.run("echo", 1, after=0.3, if_ended="anew") == 1
        review = narrow.start("review")
        client.execution(review.id).wait_for_gate("approval")
        review.answer("approval", "yes")
    assert client.execution(review.id).wait_for_gate("approval#1")["view"] == "second"


def test_a_list_goes_through_its_pages(client: Client) -> None:
    for number in range(5):
        client.run("echo", id=f"page-{number}", attributes={"even": number % 2 == 0, "batch": "a b"})
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    rows = client.list(
        attributes={"even": True, "batch": "a b"}, since=hour_ago, newer_than="1h", page_size=2
    )
    assert [row["executionId"] for row in rows] == ["page-4", "page-2", "page-0"]
    assert list(client.list(id_prefix="page-", until=hour_ago)) == []


def test_an_event_starts_its_subscribers_once(client: Client) -> None:
    [id] = client.publish("order.placed", {"order": 7}, id="e-1")
    assert client.execution(id).result() == {"order": 7}
    assert client.publish("order.placed", {"order": 7}, id="e-1") == [id]


def test_schedules(client: Client) -> None:
    schedules = client.schedules
    for name in ["bill-a", "bill-b", "bill-c"]:
        schedules.set(name, flow="echo", cron="0 9 1 1 *", input=name, time_zone="Europe/Paris")
    assert [row["name"] for row in schedules.list(prefix="bill-", page_size=2)] == [
        "bill-a",
        "bill-b",
        "bill-c",
    ]
    assert schedules.pause("bill-a")["paused"]
    assert not schedules.resume("bill-a")["paused"]
    [id] = schedules.run("bill-b")
    assert client.execution(id).result() == "bill-b"
    assert len(schedules.backfill("bill-c", datetime(2020, 6, 1, tzinfo=UTC), "2022-06-01T00:00:00Z")) == 2
    assert schedules.get("bill-a")["timeZone"] == "Europe/Paris"
    schedules.delete("bill-a")
    with pytest.raises(ApiError, match="bill-a"):
        schedules.get("bill-a")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Client(url=""), "LOOM_SERVER"),
        (lambda _: Client(url="no-scheme"), "must start with http"),
        (lambda _: Client(token=""), "LOOM_TOKEN"),
        (lambda _: Client(token="a\nb"), "characters that a token cannot have"),
        (lambda client: client.start("echo", {1, 2}), "`set` cannot be sent as JSON"),
        (lambda client: client.start("echo", float("nan")), "not JSON compliant"),
        (lambda client: client.start("echo", at=datetime(2030, 1, 1)), "no time zone"),
        (lambda client: client.start("echo", after="soon"), "is not a duration"),
        (lambda client: client.start("echo", after=-1), "not negative"),
        (lambda client: client.start("echo", idd="a"), "no option 'idd'"),
        (lambda client: client.entity("counter", ""), "cannot be empty"),
    ],
)
def test_a_bad_argument_is_named(client: Client, call: Callable[[Client], object], message: str) -> None:
    with pytest.raises((ValueError, TypeError), match=message):
        call(client)
