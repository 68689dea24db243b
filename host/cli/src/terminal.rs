//! Writing to a terminal safely, and hearing from it. Users' text never acts as a control sequence.

use std::{
    borrow::Cow,
    fmt::{Debug, Write as _},
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anstyle::{AnsiColor, Style};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::{Level, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::Halt;

pub const PLAIN: Style = Style::new();
pub const QUIET: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Control characters, and those that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with unsafe characters written as JSON writes them, so that JSON stays the same value.
fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    let escaped = |c: char| is_unsafe(c) && !keep(c);
    if !text.contains(escaped) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        let _ = if escaped(c) { write!(safe, "\\u{:04x}", c as u32) } else { safe.write_char(c) };
    }
    safe.into()
}

/// Users' text, on one line.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// Users' text, with any further lines indented so that they cannot pass for Loom's own.
pub fn block(text: &str) -> String {
    escape(text, |c| c == '\n').replace('\n', "\n  ")
}

/// Prints users' text as it comes, with no line break after it.
pub fn stream(text: &str) -> Result<(), Halt> {
    let mut out = io::stdout();
    written(write!(out, "{}", escape(text, |c| c == '\n' || c == '\t')).and_then(|()| out.flush()))?;
    stop_if_unread()
}

/// Asks for a line on stderr, if a person is typing. `None` at the end of the input.
pub async fn ask(prompt: &'static str) -> Result<Option<String>, Halt> {
    let read = move || {
        if io::stdin().is_terminal() {
            eprint!("{prompt}");
        }
        io::stdin().lines().next().transpose()
    };
    let line = tokio::task::spawn_blocking(read).await.expect("a panic aborts");
    let line = line.map_err(|error| format!("cannot read standard input: {error}"))?;
    Ok(line.map(|line| line.trim_start_matches('\u{feff}').trim().into()))
}

/// Whether what tools print is left out, as it would run into a conversation.
pub static IS_CHATTING: AtomicBool = AtomicBool::new(false);

/// Users' text, as one word of a shell command.
pub fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:@%+=,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Whether a write has found that nobody reads stdout any more.
static IS_UNREAD: AtomicBool = AtomicBool::new(false);

/// A closed pipe is no error. The command goes on to its end, so that its exit code stays true.
fn written(result: io::Result<()>) -> Result<(), Halt> {
    match result {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => IS_UNREAD.store(true, Relaxed),
        Err(error) => return Err(format!("cannot write to standard output: {error}").into()),
    }
    Ok(())
}

/// Ends a command that does nothing but print, once nobody reads it.
pub fn stop_if_unread() -> Result<(), Halt> {
    if IS_UNREAD.load(Relaxed) { Err(Halt::Unread) } else { Ok(()) }
}

/// Prints styled text that is already safe.
pub fn print(text: &str) -> Result<(), Halt> {
    written(writeln!(anstream::stdout(), "{text}"))
}

/// Prints JSON: byte for byte into a pipe or a file, and safely onto a terminal.
pub fn print_json(text: &str) -> Result<(), Halt> {
    let text =
        if io::stdout().is_terminal() { escape(text, |c| c.is_ascii_whitespace()) } else { text.into() };
    written(writeln!(io::stdout(), "{text}"))
}

static LOGS_ARE_JSON: AtomicBool = AtomicBool::new(false);

/// Says something on stderr.
pub fn note(label: &str, style: Style, text: &str) {
    match LOGS_ARE_JSON.load(Relaxed) {
        true if style == BAD => return tracing::error!("{text}"),
        true => return tracing::info!("{label}: {text}"),
        false => {}
    }
    // There is nowhere left to report a failure to.
    let _ = anstream::stderr()
        .write_all(format!("{style}{}:{style:#} {}\n", line(label), block(text)).as_bytes());
}

/// Aligned columns, each cell cut to `max_width`. A row's style applies to its `styled` column.
pub fn table(header: &[&str], rows: Vec<(Style, Vec<String>)>, styled: usize, max_width: usize) -> String {
    let header =
        (!header.is_empty()).then(|| (QUIET, header.iter().map(|title| title.to_string()).collect()));
    let has_header = header.is_some();
    let rows: Vec<(Style, Vec<String>)> = (header.into_iter().chain(rows))
        .map(|(style, cells)| (style, cells.iter().map(|cell| cut(cell, max_width)).collect()))
        .collect();
    let columns = rows.first().map_or(0, |(_, cells)| cells.len());
    let widths: Vec<_> =
        (0..columns).map(|at| rows.iter().map(|row| row.1[at].width()).max().unwrap_or(0)).collect();
    let render = |(number, (style, cells)): (usize, &(Style, Vec<String>))| {
        let last = cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        let mut text = String::new();
        for (at, cell) in cells[..=last].iter().enumerate() {
            let style = if at == styled || (has_header && number == 0) { *style } else { PLAIN };
            let gap = if at == last { 0 } else { widths[at] - cell.width() + 2 };
            let _ = write!(text, "{style}{cell}{style:#}{:gap$}", "");
        }
        text
    };
    rows.iter().enumerate().map(render).collect::<Vec<_>>().join("\n")
}

/// Users' text on one line, at most `max_width` columns wide.
pub fn cut(text: &str, max_width: usize) -> String {
    let (mut kept, mut width) = (String::new(), 0);
    for c in text.chars() {
        width += c.width().unwrap_or(0).max(1);
        if width > max_width {
            kept.push('…');
            break;
        }
        kept.push(c);
    }
    line(&kept).into()
}

/// Shows what guests print, and the host's warnings, on stderr: as notes, or as JSON lines.
pub fn show_logs(as_json: bool) {
    struct Notes;

    impl<S: tracing::Subscriber> Layer<S> for Notes {
        fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
            let (label, style) = match *event.metadata().level() {
                Level::ERROR => ("error", BAD),
                Level::WARN => ("warning", WAITING),
                _ => ("loom", QUIET),
            };
            let (mut label, mut message) = (label.to_owned(), String::new());
            event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
                "source" => label = format!("[{value:?}]"),
                "message" => message.insert_str(0, &format!("{value:?}")),
                // The message has it.
                "url" => {}
                name => drop(write!(message, " {name}={value:?}")),
            });
            if !(label.starts_with('[') && IS_CHATTING.load(Relaxed)) {
                note(&label, style, &message);
            }
        }
    }

    LOGS_ARE_JSON.store(as_json, Relaxed);
    let level = std::env::var("LOOM_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(io::stderr);
    let format = if as_json { json.boxed() } else { Notes.boxed() };
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("loom", level)).init();
}

/// Requests to stop.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn listen() -> Self {
        Self(
            [SignalKind::interrupt(), SignalKind::terminate()]
                .map(|kind| signal(kind).expect("these can be caught")),
        )
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
