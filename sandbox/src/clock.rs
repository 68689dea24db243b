//! The global `performance`.
//!
//! QuickJS has its own, but that stores its time origin when the context is created. Every instance
//! would then inherit the same origin from the snapshot.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rquickjs::{Ctx, Object, Result, function::Func, object::Accessor};
use wasip2::clocks::{monotonic_clock, wall_clock};

static STARTED_AT: AtomicU64 = AtomicU64::new(0);

/// Makes `performance.now()` count from this moment.
pub fn start() {
    STARTED_AT.store(monotonic_clock::now(), Relaxed);
}

fn elapsed_nanos() -> u64 {
    monotonic_clock::now() - STARTED_AT.load(Relaxed)
}

fn time_origin_millis() -> f64 {
    let now = wall_clock::now();
    let nanos = now.seconds * 1_000_000_000 + u64::from(now.nanoseconds) - elapsed_nanos();
    (nanos / 1_000_000) as f64
}

pub fn add_performance(ctx: &Ctx<'_>) -> Result<()> {
    let performance = Object::new(ctx.clone())?;
    performance.set("now", Func::from(|| elapsed_nanos() as f64 / 1e6))?;
    performance.prop("timeOrigin", Accessor::from(time_origin_millis).enumerable())?;
    ctx.globals().set("performance", performance)
}
