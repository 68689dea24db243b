//! The thread that interrupts running guests, by advancing wasmtime's epoch. It sleeps while no guest runs.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::{Engine, EngineWeak};

/// How often running guests are interrupted, to let other tasks run and to count the guests' CPU time.
pub(crate) const TICK: Duration = Duration::from_millis(10);
/// A guest's thread may stall after it has requested a tick and before it has set its deadline, and so miss that
/// tick. Further ticks therefore follow without a request. The gap between them starts at this, and doubles.
const MIN_IDLE_GAP: Duration = Duration::from_secs(1);
const MAX_IDLE_GAP: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Ticker {
    is_requested: Arc<AtomicBool>,
    thread: Thread,
}

impl Ticker {
    /// Starts the thread. The thread ends after `engine` has been dropped.
    pub(crate) fn start(engine: &Engine) -> io::Result<Self> {
        let engine = engine.weak();
        let is_requested = Arc::new(AtomicBool::new(false));
        let flag = is_requested.clone();
        let handle = thread::Builder::new().name("loom-epoch".into()).spawn(move || run(&engine, &flag))?;
        Ok(Self { is_requested, thread: handle.thread().clone() })
    }

    /// Asks for one more tick.
    pub(crate) fn request_tick(&self) {
        if !self.is_requested.swap(true, Relaxed) {
            self.thread.unpark();
        }
    }
}

fn run(engine: &EngineWeak, is_requested: &AtomicBool) {
    let mut gap = MIN_IDLE_GAP;
    loop {
        thread::park_timeout(gap);
        // The flag is cleared before the tick, because the tick makes each running guest request another.
        gap = if is_requested.swap(false, Relaxed) { MIN_IDLE_GAP } else { MAX_IDLE_GAP.min(2 * gap) };
        thread::sleep(TICK);
        let Some(engine) = engine.upgrade() else { return };
        engine.increment_epoch();
    }
}
