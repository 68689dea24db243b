//! One event loop for each core, on which connections are served.
//!
//! A loop has one thread, and no other thread takes its tasks. So a request, and an execution that the request waits
//! for, stay in one core's cache. On threads that share their tasks, the same work takes about a tenth more CPU time.

use std::{io, mem::take, thread::available_parallelism, time::Duration};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

/// How long a loop that is stopping waits for its blocking work, such as a compilation.
const STOP_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct Loops {
    handles: Vec<Handle>,
    /// This is empty once the loops have stopped.
    runtimes: Mutex<Vec<Runtime>>,
}

impl Loops {
    pub(super) fn start() -> io::Result<Self> {
        let mut loops = Self { handles: Vec::new(), runtimes: Mutex::default() };
        for _ in 0..available_parallelism().map_or(1, usize::from) {
            let runtime = Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("loom-loop")
                .enable_all()
                .build()?;
            loops.handles.push(runtime.handle().clone());
            loops.runtimes.get_mut().push(runtime);
        }
        Ok(loops)
    }

    /// Returns the loop that has the fewest tasks.
    pub(super) fn least_busy(&self) -> &Handle {
        let tasks = |handle: &&Handle| handle.metrics().num_alive_tasks();
        self.handles.iter().min_by_key(tasks).expect("there is at least one loop")
    }

    /// Drops every task, so that nothing keeps the store open.
    pub(super) async fn stop(&self) {
        let runtimes = take(&mut *self.runtimes.lock());
        let stop_all = || runtimes.into_iter().for_each(|runtime| runtime.shutdown_timeout(STOP_TIMEOUT));
        tokio::task::spawn_blocking(stop_all).await.expect("a panic aborts the process");
    }
}

impl Drop for Loops {
    /// A runtime's own `drop` would block, which a task must not do.
    fn drop(&mut self) {
        self.runtimes.get_mut().drain(..).for_each(Runtime::shutdown_background);
    }
}
