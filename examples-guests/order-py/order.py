"""An order as a saga: whatever stops it before shipping also refunds the card and frees the stock.

The tools stand in for a warehouse and a payment provider.
"""

from datetime import timedelta
from typing import Annotated, TypedDict

import loom

APPROVAL_ABOVE_CENTS = 100_000


class Order(TypedDict):
    id: str
    item: str
    amountCents: Annotated[int, {"minimum": 0}]


class Approval(TypedDict):
    approved: bool


@loom.flow
async def order(order: Order) -> dict[str, str]:
    """Reserves, charges and ships an order. A large one waits for approval before it ships."""
    async with loom.saga() as saga:
        reservation = await saga.step(reserve.step(order), undo=release)
        payment = await saga.step(charge.step(order), undo=refund)
        if order["amountCents"] > APPROVAL_ABOVE_CENTS:
            answer = await loom.gate("approval", Approval, view=order, timeout=timedelta(days=3))
            if not answer["approved"]:
                raise loom.Failure.permanent("rejected", f"order {order['id']} was rejected")
        return {"reservation": reservation, "payment": payment, "tracking": await ship.step(order)}


@loom.tool
def reserve(order: Order) -> str:
    """Sets stock aside, and returns the reservation's id."""
    return f"res-{order['id']}"


@loom.tool
def release(reservation: str) -> None:
    """Frees a reservation."""
    loom.tool.emit("stock.released", reservation)


@loom.tool
def charge(order: Order) -> str:
    """Charges the card, and returns the payment's id. The first two attempts fail, to show retries."""
    if loom.tool.attempt().number < 3:
        raise loom.Failure.transient("provider_busy", "the payment provider is busy")
    return f"pay-{order['id']}"


@loom.tool
def refund(payment: str) -> None:
    """Gives a payment back."""
    loom.tool.emit("payment.refunded", payment)


@loom.tool
def ship(order: Order) -> str:
    """Sends the parcel, and returns its tracking number."""
    return f"trk-{order['id']}"
