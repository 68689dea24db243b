"""A call takes effect once, however many of its responses are lost."""

import json

import pytest
from loom_client import Client, Message, Request, Unavailable, Unconfirmed
from loom_client.testing import TestServer
from support import Loss, Proxy


def test_starts_requests_messages_and_events_happen_once(proxy: Proxy, proxied: Client) -> None:
    proxy.losses = [Loss("/v1/executions"), Loss("/messages"), Loss("/v1/entities"), Loss("/v1/events")]
    ticker = proxied.start("ticker", 3, message=Message("tick", "a"), attributes={"test": "once"})
    ticker.send("tick", "b")
    ticker.send("tick", "c")
    ticker.result()
    assert ticker.surface() == {"seen": ["a", "b", "c"]}
    assert len(list(proxied.list(attributes={"test": "once"}))) == 1
    assert proxied.entity("counter", "lossy").request("add", 5) == 5
    echoes = len(list(proxied.list(flow="echo")))
    proxied.publish("order.placed")
    assert len(list(proxied.list(flow="echo"))) == echoes + 1
    assert proxy.losses == []

    proxy.losses = [Loss("/v1/executions"), Loss("/requests")]
    cart, count = proxied.start_with_request("cart", None, Request("add", "lamp"))
    assert (count, cart.request("add", "desk")) == (1, 2)
    assert proxy.losses == []


def test_a_repeated_answer_does_not_reach_the_next_gate(
    proxy: Proxy, proxied: Client, client: Client
) -> None:
    review = proxied.start("review")
    proxy.losses = [Loss("/resume", then=lambda: client.execution(review.id).wait_for_gate("approval#1"))]
    review.answer("approval", "first")
    assert proxy.losses == []
    review.answer("approval", "second")
    assert review.result() == ["first", "second"]


def test_a_lost_refusal_is_not_taken_for_success(proxy: Proxy, proxied: Client) -> None:
    review = proxied.start("review")
    digest = review.wait_for_gate("approval")["viewDigest"]
    review.answer("approval", "no")
    review.wait_for_gate("approval#1")
    proxy.losses = [Loss("/resume")]
    with pytest.raises(Unconfirmed):
        review.answer("approval", "yes", view_digest=digest)


def test_a_repeat_that_finds_the_work_done_succeeds(proxy: Proxy, proxied: Client, client: Client) -> None:
    cart = proxied.start("cart")
    proxied.schedules.set("brief", flow="echo", cron="0 9 1 1 *")
    proxy.losses = [Loss("/cancel", then=lambda: list(client.execution(cart.id).events())), Loss("/delete")]
    cart.cancel()
    proxied.schedules.delete("brief")
    assert (proxy.losses, cart.state()["status"]) == ([], "cancelled")


def test_a_start_that_runs_anew_is_not_repeated(proxy: Proxy, proxied: Client) -> None:
    proxy.losses = [Loss("/v1/executions")]
    with pytest.raises(Unconfirmed, match="anew"):
        proxied.start("echo", id="risky", if_ended="anew")
    assert len(proxy.calls) == 1


def test_a_busy_server_is_retried_but_not_for_ever(shop: TestServer, proxy: Proxy, proxied: Client) -> None:
    proxy.refusals = [429, 503, 502]
    assert proxied.run("echo", 1) == 1
    assert proxy.refusals == []
    proxy.target = None
    with Client(proxy.url, shop.token, retry_for=0.2) as impatient, pytest.raises(Unavailable):
        impatient.start("echo")
    with pytest.raises(Unavailable):
        proxied.execution("any").result(timeout=0.2)
    with Client(proxy.url, shop.token, retry_for="1d") as patient, pytest.raises(Unavailable):
        patient.execution("any").wait_for_gate("approval", timeout=0.2)


def test_an_outage_after_a_request_began_says_how_to_repeat_it(
    shop: TestServer, proxy: Proxy, client: Client, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("loom_client._connection._LONGEST_POLL", 0.05)
    cart = client.start("cart")
    # A 429 says that the server has not acted on that try.
    refuse = Loss("/requests", b"running", then=lambda: proxy.refusals.extend([429] * 100), delivers=True)
    proxy.losses = [refuse]
    with Client(proxy.url, shop.token, retry_for=0.1) as impatient:
        with pytest.raises(Unavailable) as waiting:
            impatient.execution(cart.id).request("wait")
        assert waiting.value.may_have_arrived
        with pytest.raises(Unavailable) as starting:
            impatient.start("cart", message=Message("close", "bye"))
    sent = json.loads(proxy.calls[-1][1])
    assert not starting.value.may_have_arrived
    assert (starting.value.id, starting.value.message_id) == (sent["id"], sent["message"]["messageId"])
    cart.send("go", "done")
    assert cart.request("wait", id=waiting.value.id, timeout=60) == "done"


def test_streams_reconnect_without_a_gap_or_a_repeat(proxy: Proxy, proxied: Client, client: Client) -> None:
    ticker = proxied.start("ticker", 4, message=Message("tick", 0))
    proxy.stream_limit = 200
    values = []
    for value in ticker.watch_surface():
        values.append(value["seen"])
        if len(values) < 4:
            ticker.send("tick", len(values))
        else:
            proxy.stream_limit = None
    assert values == [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3]]

    whole = list(client.execution(ticker.id).events())
    proxy.stream_limit = 900
    proxy.calls.clear()
    assert list(ticker.events()) == whole
    assert len(proxy.calls) > 2
    assert list(ticker.events(after=whole[3]["position"])) == whole[4:]
