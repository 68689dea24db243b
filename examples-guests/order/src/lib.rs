//! An order as a saga: whatever stops it before shipping also refunds the card and frees the stock.
//!
//! The tools stand in for a warehouse and a payment provider.

use std::time::Duration;

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const APPROVAL_ABOVE_CENTS: u64 = 100_000;
const APPROVAL_TIMEOUT: Duration = Duration::from_hours(3 * 24);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Order {
    id: String,
    item: String,
    amount_cents: u64,
    /// How long an approver has. The default is three days.
    approval_timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Approval {
    approved: bool,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    reservation: String,
    payment: String,
    tracking: String,
}

/// Reserves, charges and ships an order. A large one waits for approval before it ships.
#[loom::flow]
async fn order(order: Order) -> Result<Receipt> {
    loom::saga(async |saga| {
        let reservation = saga.step(reserve::step(&order), release::step).await?;
        let payment = saga.step(charge::step(&order), refund::step).await?;
        if order.amount_cents > APPROVAL_ABOVE_CENTS {
            seek_approval(&order).await?;
        }
        let tracking = ship::step(&order).await?;
        Ok(Receipt { reservation, payment, tracking })
    })
    .await
}

async fn seek_approval(order: &Order) -> Result<()> {
    let timeout = order.approval_timeout_ms.map_or(APPROVAL_TIMEOUT, Duration::from_millis);
    let answer: Approval = loom::gate("approval").view(order).timeout(timeout).await?;
    if !answer.approved {
        return Err(Failure::permanent("rejected", format!("order {} was rejected", order.id)));
    }
    Ok(())
}

/// Sets stock aside, and returns the reservation's id.
#[loom::tool]
fn reserve(order: Order) -> Result<String> {
    Ok(format!("res-{}", order.id))
}

/// Frees a reservation.
#[loom::tool]
fn release(reservation: String) -> Result<()> {
    loom::tool::emit("stock.released", &reservation);
    Ok(())
}

/// Charges the card, and returns the payment's id. The first two attempts fail, to show retries.
#[loom::tool]
fn charge(order: Order) -> Result<String> {
    if loom::tool::attempt().number < 3 {
        return Err(Failure::transient("provider_busy", "the payment provider is busy"));
    }
    Ok(format!("pay-{}", order.id))
}

/// Gives a payment back.
#[loom::tool]
fn refund(payment: String) -> Result<()> {
    loom::tool::emit("payment.refunded", &payment);
    Ok(())
}

/// Sends the parcel, and returns its tracking number.
#[loom::tool]
fn ship(order: Order) -> Result<String> {
    Ok(format!("trk-{}", order.id))
}

loom::export!(flows: [order], tools: [reserve, release, charge, refund, ship]);
