//! What guests print. It reaches the operator once and in bounded amounts, as `tracing` events
//! that each hold a line and a `source` field.

use std::sync::Arc;

use bytes::Bytes;
use loom_engine::ToolCall;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

use crate::{
    egress::{Granted, scrub::Scrubber},
    instance::Role,
};

/// How much is shown of one attempt, or of a flow between two syscalls.
const ALLOWANCE: usize = 1 << 20;
/// The longest line, and how much of stderr is kept to explain a trap.
const LINE: usize = 8 << 10;

const STDOUT: usize = 0;
const STDERR: usize = 1;
const PROGRESS: usize = 2;

pub(crate) struct Output(Arc<Mutex<Printer>>);

struct Printer {
    role: Role,
    /// One for each stream, if the tool has secrets.
    scrubbers: Option<[Scrubber; 3]>,
    /// Each stream's unfinished line.
    lines: [Vec<u8>; 3],
    written: usize,
    stderr: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct Stream(Arc<Mutex<Printer>>, usize);

impl Output {
    pub(crate) fn new(role: Role) -> Self {
        let patterns =
            if let Role::Tool(attempt) = &role { Some(&attempt.grant.secrets.patterns) } else { None };
        let scrubbers =
            patterns.filter(|it| !it.is_empty()).map(|it| std::array::from_fn(|_| Scrubber::new(it.clone())));
        let (lines, stderr) = Default::default();
        Self(Arc::new(Mutex::new(Printer { role, scrubbers, lines, written: 0, stderr })))
    }

    pub(crate) fn stdout(&self) -> Stream {
        Stream(self.0.clone(), STDOUT)
    }

    pub(crate) fn stderr(&self) -> Stream {
        Stream(self.0.clone(), STDERR)
    }

    pub(crate) fn progress(&self, delta: &str) {
        self.0.lock().write(PROGRESS, delta.as_bytes());
    }

    pub(crate) fn start_afresh(&self) {
        let mut printer = self.0.lock();
        printer.written = 0;
        printer.stderr.clear();
    }

    /// The end of what was written to stderr since the last syscall.
    pub(crate) fn last_words(&self) -> String {
        let mut printer = self.0.lock();
        printer.finish();
        let text = String::from_utf8_lossy(&printer.stderr);
        // A guest has no environment, so Rust's advice to set a variable would mislead.
        let lines: Vec<_> = text.trim().lines().filter(|line| !line.contains("`RUST_BACKTRACE=")).collect();
        lines.join("\n")
    }
}

impl Printer {
    fn write(&mut self, stream: usize, bytes: &[u8]) {
        let scrubbed = self.scrubbers.as_mut().map(|scrubbers| scrubbers[stream].push(bytes));
        self.print(stream, scrubbed.as_deref().unwrap_or(bytes));
    }

    /// The guest will write no more.
    fn finish(&mut self) {
        for stream in [STDOUT, STDERR, PROGRESS] {
            let held = self.scrubbers.as_mut().map(|scrubbers| scrubbers[stream].finish());
            self.print(stream, &held.unwrap_or_default());
            self.end_line(stream);
        }
    }

    fn print(&mut self, stream: usize, bytes: &[u8]) {
        if stream == STDERR {
            self.stderr.extend(bytes);
            self.stderr.drain(..self.stderr.len().saturating_sub(LINE));
        }
        if bytes.is_empty()
            || self.written > ALLOWANCE
            || matches!(&self.role, Role::Flow(port) if !port.note_print())
        {
            return;
        }
        let allowed = &bytes[..bytes.len().min(ALLOWANCE - self.written)];
        if let (Some(call), PROGRESS, false) = (self.shown_call(), stream, allowed.is_empty()) {
            call.progress(&String::from_utf8_lossy(allowed));
        }
        for &byte in allowed {
            if byte != b'\n' {
                self.lines[stream].push(byte);
            }
            if byte == b'\n' || self.lines[stream].len() >= LINE {
                self.end_line(stream);
            }
        }
        self.written += bytes.len();
        if self.written > ALLOWANCE {
            self.show("(it has printed over 1 MiB, and the rest is dropped)");
        }
    }

    fn end_line(&mut self, stream: usize) {
        let line = std::mem::take(&mut self.lines[stream]);
        if !line.is_empty() {
            self.show(&String::from_utf8_lossy(&line));
        }
    }

    /// The attempt, if what it prints may be seen.
    fn shown_call(&self) -> Option<&ToolCall> {
        let Role::Tool(Granted { call, .. }) = &self.role else { return None };
        // A pattern cannot be checked against text that has yet to come.
        call.spec.deny_output.is_empty().then_some(call)
    }

    fn show(&self, line: &str) {
        let source = match (&self.role, self.shown_call()) {
            (Role::Flow(port), _) => port.execution_id().to_string(),
            (_, Some(call)) if !call.is_sealed() => format!("{} {}", call.execution, call.step),
            _ => return,
        };
        tracing::info!(%source, "{line}");
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        self.finish();
    }
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 writes this way, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

/// Always ready and never failing, so that a flow learns nothing by printing.
impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.lock().write(self.1, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[async_trait::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}
