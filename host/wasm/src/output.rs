//! What guests print. It reaches the operator once and in bounded amounts, as `tracing` events
//! that each hold a line and a `source` field. Secrets and the values of sensitive fields are taken out first.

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

use crate::{instance::Role, masking::Mask};

/// How much is shown of one attempt, or of a flow between two syscalls.
const ALLOWANCE: usize = 1 << 20;
/// The longest line, and how much of stderr is kept to explain a trap.
const LINE: usize = 8 << 10;

const STDOUT: usize = 0;
const STDERR: usize = 1;
const PROGRESS: usize = 2;
const STREAMS: [usize; 3] = [STDOUT, STDERR, PROGRESS];

pub(crate) struct Output(Arc<Mutex<Printer>>);

struct Printer {
    role: Role,
    /// One for each stream, if the tool has secrets.
    scrubbers: [Option<Scrubber>; 3],
    mask: Mask<3>,
    /// Whether `mask` has been given a tool's input. That is put off until the tool prints.
    has_read_input: bool,
    /// The lines of a tool whose output has sensitive fields. They wait until those are known.
    postponed: Vec<u8>,
    /// Each stream's unfinished line.
    lines: [Vec<u8>; 3],
    written: usize,
    stderr: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct Stream(Arc<Mutex<Printer>>, usize);

impl Output {
    pub(crate) fn new(role: Role) -> Self {
        let scrubbers = match &role {
            Role::Tool(attempt) => STREAMS.map(|_| attempt.secrets().scrubber()),
            _ => Default::default(),
        };
        Self(Arc::new(Mutex::new(Printer {
            role,
            scrubbers,
            mask: Mask::new(),
            has_read_input: false,
            postponed: Vec::new(),
            lines: Default::default(),
            written: 0,
            stderr: Vec::new(),
        })))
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
        printer.mask.start_afresh();
    }

    /// The tool has returned `output`.
    pub(crate) fn finish_with(&self, output: &Json) {
        let mut printer = self.0.lock();
        printer.finish();
        printer.show_postponed(Some(output));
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
        let scrubbed = self.scrubbers[stream].as_mut().map(|scrubber| scrubber.push(bytes));
        self.print_masked(stream, scrubbed.as_deref().unwrap_or(bytes));
    }

    fn print_masked(&mut self, stream: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let values = match &self.role {
            Role::Flow(port) => port.take_sensitive_texts(),
            Role::Tool(attempt) if !self.has_read_input => attempt.call.sensitive_input(),
            _ => Vec::new(),
        };
        self.has_read_input = true;
        if !values.is_empty() {
            STREAMS.into_iter().for_each(|stream| self.finish_mask(stream));
            self.mask.add(&values);
        }
        let masked = self.mask.push(stream, bytes);
        self.print(stream, masked.as_deref().unwrap_or(bytes));
    }

    fn finish_mask(&mut self, stream: usize) {
        let held = self.mask.finish(stream);
        self.print(stream, &held);
    }

    /// The guest will write no more.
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
        if line.is_empty() {
            return;
        }
        if self.shown_call().is_some_and(|call| !call.output_marks().is_empty()) {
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
            mask.add(&output.masked_texts(call.output_marks()));
            // The text ends with a line, so the mask holds none of it back.
            text = mask.push(0, &text).unwrap_or(text);
        }
        String::from_utf8_lossy(&text).lines().for_each(|line| self.show(line));
    }

    /// The attempt, if what it prints may be seen.
    fn shown_call(&self) -> Option<&ToolCall> {
        let Role::Tool(attempt) = &self.role else { return None };
        let call = &attempt.call;
        // A pattern cannot be checked against text that has yet to come.
        call.spec.output.deny.is_empty().then_some(call)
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
