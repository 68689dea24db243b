"""Scoped tokens, links, projections, views and tenants. The examples in the manual come from here."""

from collections.abc import Callable

import httpx
import pytest
from loom_client import ApiError, Client, RequestFailed
from loom_client.testing import TestServer
from support import Loss, Proxy

FORM = "root-1"
CLOSE = "root-2"


def subscribe(client: Client, id: str) -> None:
    """Starts a subscription, and waits until it takes requests."""
    client.start("subscription", id=id).wait_for_gate("close")


def watcher_of(client: Client, execution: str) -> Client:
    return Client(token=client.mint_token(execution=execution, allow=["watch", "send", "answer"])["token"])


def refusal_of(call: Callable[[], object]) -> str:
    with pytest.raises(ApiError) as refusal:
        call()
    return refusal.value.code


def test_a_scoped_token_reaches_only_its_own_execution_actions_and_names(client: Client) -> None:
    subscribe(client, "sub-7")
    subscribe(client, "other")
    minted = client.mint_token(execution="sub-7", allow=["watch", "call"], only=["pay"], for_="user-7")

    with Client(token=minted["token"]) as user:
        own = user.execution("sub-7")
        assert own.request("pay", {"cents": 5, "plan": "scoped"}) == "thanks"
        assert own.surface() == {"cents": 5}
        assert own.status().keys() == {"executionId", "status"}
        assert refusal_of(lambda: own.request("credit")) == refusal_of(own.state) == "forbidden"
        assert refusal_of(user.execution("other").status) == "not-found"
        client.execution("sub-7").answer("close", "secret")
        assert refusal_of(own.result) == "forbidden"
    with pytest.raises(TypeError, match="`only` takes a list"):
        client.mint_token(execution="sub-7", allow=["call"], only="pay")


def test_a_scoped_token_calls_its_entity(client: Client) -> None:
    minted = client.mint_token(entity=("counter", "scoped"), allow=["call"], expires=60)
    with Client(token=minted["token"]) as user:
        assert user.entity("counter", "scoped").request("add", 2) == 2


def test_a_stream_keeps_childrens_progress_apart(client: Client) -> None:
    client.start("parent", id="family")
    own = []
    children = []
    statuses = []
    with watcher_of(client, "family") as user:
        family = user.execution("family")

        def on_status(status: str) -> None:
            if not statuses:
                family.send("go")
            statuses.append(status)

        events = family.events(
            on_progress=lambda progress: own.append(progress["delta"]),
            on_child_progress=lambda progress: children.append(progress["delta"]),
            on_status=on_status,
        )
        assert list(events) == []
    assert [own, children, statuses[-1]] == [["own"], ["child's"], "completed"]


def test_a_scoped_token_sees_the_users_side_of_a_transcript(shop: TestServer, client: Client) -> None:
    usage = {"inputTokens": 1, "outputTokens": 1, "costUsd": 0}
    reply = {"message": {"role": "assistant", "text": "Hi."}, "stop": "end", "usage": usage}
    shop.mock("model", lambda _: reply)
    client.run("assistant", {"prompt": "Hello"}, id="talk", timeout=120)
    with watcher_of(client, "talk") as user:
        assert [message["payload"]["text"] for message in user.execution("talk").transcript()] == [
            "Hello",
            "Hi.",
        ]


def test_a_link_leads_to_its_gates_page(shop: TestServer, client: Client) -> None:
    subscribe(client, "linked")
    link = client.execution("linked").link("close", for_="boss@example.com", expires="3d")
    assert link["url"].startswith(f"{shop.url}/links/")
    page = httpx.get(link["url"], trust_env=False).text
    assert "Close it?" in page
    assert "boss@example.com" in page


def test_a_view_takes_an_action_once_and_refuses_an_old_frame(proxied: Client, proxy: Proxy) -> None:
    client = proxied
    subscribe(client, "sub-8")
    proxy.losses.append(Loss("/actions"))

    frame = client.views.get("account", execution="sub-8")
    reply = client.views.act(frame, "root-1", {"cents": 700})

    assert [reply, proxy.losses] == ["thanks", []]
    assert client.execution("sub-8").surface() == {"cents": 700}
    assert refusal_of(lambda: client.views.act(frame, CLOSE)) == "conflict"
    with pytest.raises(RequestFailed, match="negative"):
        client.views.act(client.views.get("account", execution="sub-8"), FORM, {"cents": -1})


def test_a_view_is_followed_until_it_ends(client: Client) -> None:
    subscribe(client, "followed")
    ended = []
    with watcher_of(client, "followed") as user:
        assert [view["name"] for view in user.views.list()] == ["account"]
        for frame in user.views.watch("account", execution="followed"):
            if not ended:
                user.views.act(frame, CLOSE)
            ended.append(frame["ended"])
    assert [ended[0], ended[-1]] == [False, True]
    assert client.execution("followed").result() == "closed"

    parent = client.start("parent")
    deltas = []
    for frame in client.views.watch("shouts", execution=parent.id, on_progress=deltas.append):
        if not frame["ended"]:
            parent.send("go", id="once")
    assert deltas[0]["delta"] == "own"


def test_a_projection_is_filtered_sorted_paged_and_summed(client: Client) -> None:
    for cents in (700, 50, 900):
        subscribe(client, f"pro-{cents}")
        client.execution(f"pro-{cents}").request("pay", {"cents": cents, "plan": "pro"})

    large = client.projections.rows("revenue", where={"plan": "pro", "cents": {"gte": 100}}, sort="-cents")
    assert [row["state"]["cents"] for row in large] == [900, 700]
    totals = client.projections.totals("revenue", group_by="plan", sum=["cents"])
    assert {"key": "pro", "count": 3, "sums": {"cents": 1650}} in totals["groups"]

    paged = client.projections.rows("revenue", where={"plan": "pro"}, sort="cents", page_size=2)
    assert [row["state"]["cents"] for row in paged] == [50, 700, 900]
    client.projections.rebuild("revenue")
    assert client.projections.state("revenue", "pro-50") == {"cents": 50, "plan": "pro"}
    assert [projection["status"] for projection in client.projections.list()] == ["live"]


def test_a_tenant_is_created_and_deleted(proxied: Client, proxy: Proxy) -> None:
    tenant = proxied.tenants.set("acme", budget={"cost_usd": 20, "per": "30d"})
    assert tenant["budget"]["costUsd"] == 20
    assert list(proxied.tenants.list()) == [tenant]
    proxy.losses.append(Loss("/delete"))
    proxied.tenants.delete("acme")
    assert [list(proxied.tenants.list()), proxy.losses] == [[], []]
