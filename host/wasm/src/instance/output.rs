//! What a guest prints.
//!
//! Each line becomes a `tracing` event with a `source` field. The operator sees a line only once, even if the flow
//! is replayed, and the amount is limited. Secrets are scrubbed first, and then the values of sensitive fields are masked.

use std::sync::Arc;

use bytes::Bytes;
use loom_egress::secrets::Scrubber;
use loom_engine::attempt::ToolCall;
use loom_journal::Json;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

use super::{Purpose, masking::Mask};

/// How much output is shown for one attempt, or for a flow between two syscalls.
const ALLOWANCE_BYTES: usize = 1 << 20;
/// A longer line is split.
const MAX_LINE_BYTES: usize = 8 << 10;
/// How much of the end of stderr is kept, to explain a trap.
const STDERR_TAIL_BYTES: usize = 8 << 10;

const STDOUT: usize = 0;
const STDERR: usize = 1;
const PROGRESS: usize = 2;
const STREAMS: [usize; 3] = [STDOUT, STDERR, PROGRESS];

/// The three streams of one instance: stdout, stderr and a tool's progress.
pub(crate) struct Output(Arc<Mutex<Printer>>);

struct Printer {
    purpose: Purpose,
    /// Each stream has a scrubber if the tool has secrets.
    scrubbers: [Option<Scrubber>; 3],
    mask: Mask<3>,
    /// True once `mask` has the sensitive values of a tool's input. They are not looked up until the tool prints.
    has_read_input: bool,
    /// If a tool's output has sensitive fields, its lines wait here until it has returned and their values are known.
    postponed: Vec<u8>,
    /// Each stream's unfinished line.
    lines: [Vec<u8>; 3],
    /// How much of the allowance has been used.
    written: usize,
    stderr_tail: Vec<u8>,
}

/// Stdout or stderr, as WASI sees it.
#[derive(Clone)]
pub(super) struct Stream {
    printer: Arc<Mutex<Printer>>,
    index: usize,
}

impl Output {
    pub(super) fn new(purpose: Purpose) -> Self {
        let scrubbers = match &purpose {
            Purpose::Tool(attempt) => STREAMS.map(|_| attempt.secrets().scrubber()),
            _ => Default::default(),
        };
        Self(Arc::new(Mutex::new(Printer {
            purpose,
            scrubbers,
            mask: Mask::new(),
            has_read_input: false,
            postponed: Vec::new(),
            lines: Default::default(),
            written: 0,
            stderr_tail: Vec::new(),
        })))
    }

    pub(super) fn stdout(&self) -> Stream {
        Stream { printer: self.0.clone(), index: STDOUT }
    }

    pub(super) fn stderr(&self) -> Stream {
        Stream { printer: self.0.clone(), index: STDERR }
    }

    pub(crate) fn progress(&self, delta: &str) {
        self.0.lock().write(PROGRESS, delta.as_bytes());
    }

    pub(super) fn reset_allowance(&self) {
        let mut printer = self.0.lock();
        printer.written = 0;
        printer.stderr_tail.clear();
        printer.mask.reset_work();
    }

    /// Shows all that is left to show, because the tool has returned `output`.
    pub(crate) fn finish_with(&self, output: &Json) {
        let mut printer = self.0.lock();
        printer.finish();
        printer.show_postponed(Some(output));
    }

    /// Flushes every stream, and returns the end of what the guest has written to stderr since its last syscall.
    pub(super) fn stderr_tail(&self) -> String {
        let mut printer = self.0.lock();
        printer.finish();
        let text = String::from_utf8_lossy(&printer.stderr_tail);
        // The user cannot set a variable in a guest, so Rust's advice to set this one would mislead.
        let lines: Vec<_> = text.trim().lines().filter(|line| !line.contains("`RUST_BACKTRACE=")).collect();
        lines.join("\n")
    }
}

impl Printer {
    fn write(&mut self, stream: usize, bytes: &[u8]) {
        let scrubbed = self.scrubbers[stream].as_mut().map(|scrubber| scrubber.push(bytes));
        self.print_masked(stream, scrubbed.as_deref().unwrap_or(bytes));
    }

    fn print_masked(&mut self, stream: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let values = match &self.purpose {
            Purpose::Flow(channel) => channel.take_sensitive_texts(),
            Purpose::Tool(attempt) if !self.has_read_input => attempt.call.sensitive_input(),
            _ => Vec::new(),
        };
        self.has_read_input = true;
        if !values.is_empty() {
            for stream in STREAMS {
                self.finish_mask(stream);
            }
            self.mask.add(&values);
        }
        let masked = self.mask.push(stream, bytes);
        self.print(stream, masked.as_deref().unwrap_or(bytes));
    }

    fn finish_mask(&mut self, stream: usize) {
        let held = self.mask.finish(stream);
        self.print(stream, &held);
    }

    /// Flushes every stream, because the guest will write no more.
    fn finish(&mut self) {
        for stream in STREAMS {
            let held = self.scrubbers[stream].as_mut().map(Scrubber::finish);
            self.print_masked(stream, &held.unwrap_or_default());
            self.finish_mask(stream);
            self.end_line(stream);
        }
    }

    fn print(&mut self, stream: usize, bytes: &[u8]) {
        if stream == STDERR {
            self.stderr_tail.extend(bytes);
            self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES));
        }
        if bytes.is_empty() || self.written > ALLOWANCE_BYTES {
            return;
        }
        // A flow that is replayed prints what has been shown already.
        if let Purpose::Flow(channel) = &self.purpose
            && !channel.note_print()
        {
            return;
        }
        let allowed = &bytes[..bytes.len().min(ALLOWANCE_BYTES - self.written)];
        if stream == PROGRESS
            && !allowed.is_empty()
            && let Some(call) = self.shown_call()
        {
            call.progress(&String::from_utf8_lossy(allowed));
        }
        for &byte in allowed {
            if byte != b'\n' {
                self.lines[stream].push(byte);
            }
            if byte == b'\n' || self.lines[stream].len() >= MAX_LINE_BYTES {
                self.end_line(stream);
            }
        }
        self.written += bytes.len();
        if self.written > ALLOWANCE_BYTES {
            self.show("(it has printed over 1 MiB, and the rest is dropped)");
        }
    }

    fn end_line(&mut self, stream: usize) {
        let line = std::mem::take(&mut self.lines[stream]);
        if line.is_empty() {
            return;
        }
        if self.shown_call().is_some_and(|call| !call.sensitive_output_pointers().is_empty()) {
            self.postponed.extend(line);
            self.postponed.push(b'\n');
        } else {
            self.show(&String::from_utf8_lossy(&line));
        }
    }

    fn show_postponed(&mut self, output: Option<&Json>) {
        let mut text = std::mem::take(&mut self.postponed);
        if text.is_empty() {
            return;
        }
        if let Some((output, call)) = output.zip(self.shown_call()) {
            let mut mask = Mask::<1>::new();
            mask.add(&output.masked_texts(call.sensitive_output_pointers()));
            // The text ends with a line break, so the mask holds none of it back.
            text = mask.push(0, &text).unwrap_or(text);
        }
        for line in String::from_utf8_lossy(&text).lines() {
            self.show(line);
        }
    }

    /// Returns the attempt if this is a tool whose prints may be shown.
    fn shown_call(&self) -> Option<&ToolCall> {
        let Purpose::Tool(attempt) = &self.purpose else { return None };
        let call = &attempt.call;
        // A `deny-output` pattern cannot be checked against a stream, as the rest of a match may be yet to come.
        call.spec.output.deny.is_empty().then_some(call)
    }

    fn show(&self, line: &str) {
        let source = match (&self.purpose, self.shown_call()) {
            (Purpose::Flow(channel), _) => channel.execution_id().to_string(),
            (_, Some(call)) if !call.is_sealed() => format!("{} {}", call.execution, call.step),
            _ => return,
        };
        tracing::info!(%source, "{line}");
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        self.finish();
        self.show_postponed(None);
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

    /// Only WASI 0.3 uses this method, and Loom does not link WASI 0.3.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

/// The stream is always ready and never fails, so that a flow learns nothing by printing.
impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.printer.lock().write(self.index, &bytes);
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
