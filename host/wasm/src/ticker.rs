//! The thread that interrupts running guests. It sleeps while there are none.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::Engine;

/// How often running guests are interrupted, to let others run and to count their CPU.
pub(crate) const TICK: Duration = Duration::from_millis(10);
/// A guest's thread may stall between asking for a tick and setting its deadline. So more ticks follow
/// unasked, at gaps that double from the first of these to the second.
const GAPS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

#[derive(Clone)]
pub(crate) struct Ticker {
    is_wanted: Arc<AtomicBool>,
    thread: Thread,
}

impl Ticker {
    /// Its thread ends with `engine`.
    pub(crate) fn start(engine: &Engine) -> io::Result<Self> {
        let (engine, is_wanted) = (engine.weak(), Arc::new(AtomicBool::new(false)));
        let wanted = is_wanted.clone();
        let tick = move || {
            let mut gap = GAPS.0;
            loop {
                thread::park_timeout(gap);
                // Before the tick, which has each guest that is still running ask again.
                gap = if wanted.swap(false, Relaxed) { GAPS.0 } else { GAPS.1.min(2 * gap) };
                thread::sleep(TICK);
                let Some(engine) = engine.upgrade() else { return };
                engine.increment_epoch();
            }
        };
        Ok(Self {
            is_wanted,
            thread: thread::Builder::new().name("loom-epoch".into()).spawn(tick)?.thread().clone(),
        })
    }

    /// Asks for one more tick.
    pub(crate) fn wind(&self) {
        if !self.is_wanted.swap(true, Relaxed) {
            self.thread.unpark();
        }
    }
}
