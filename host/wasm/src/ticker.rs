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
/// Bounds the harm if a guest's thread stalls between asking for a tick and setting its deadline.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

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
            loop {
                thread::park_timeout(LONGEST_SLEEP);
                // Before the tick, which has each guest that is still running ask again.
                wanted.store(false, Relaxed);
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
