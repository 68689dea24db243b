//! Writes notes and logs to stderr. A *note* is a line of the form `label: text`.

use std::{
    fmt::{Debug, Write as _},
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anstyle::Style;
use tracing::{Level, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use super::{
    escape::{escape_block, escape_line},
    style::{BAD, QUIET, WAITING},
};

static LOGS_ARE_JSON: AtomicBool = AtomicBool::new(false);
static HIDES_GUEST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Prints `label: text`, with the label in `style`. If the logs are JSON, the note becomes a log line.
pub fn note(label: &str, style: Style, text: &str) {
    if !LOGS_ARE_JSON.load(Relaxed) {
        let line = format!("{style}{}:{style:#} {}\n", escape_line(label), escape_block(text));
        // If stderr fails, there is nowhere to report that.
        let _ = anstream::stderr().write_all(line.as_bytes());
    } else if style == BAD {
        tracing::error!("{text}");
    } else {
        tracing::info!("{label}: {text}");
    }
}

/// Sends the guests' output and the host's logs to stderr, as notes or as JSON lines.
pub fn init_logging(as_json: bool) {
    LOGS_ARE_JSON.store(as_json, Relaxed);
    let level = std::env::var("LOOM_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(io::stderr);
    let format = if as_json { json.boxed() } else { NoteLayer.boxed() };
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("loom", level)).init();
}

/// Stops showing the guests' output as notes.
pub fn hide_guest_output() {
    HIDES_GUEST_OUTPUT.store(true, Relaxed);
}

/// Prints each log event as a note.
struct NoteLayer;

impl<S: tracing::Subscriber> Layer<S> for NoteLayer {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let (level_label, style) = match *event.metadata().level() {
            Level::ERROR => ("error", BAD),
            Level::WARN => ("warning", WAITING),
            _ => ("loom", QUIET),
        };
        let mut guest_label = None;
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "source" => guest_label = Some(format!("[{value:?}]")),
            "message" => message.insert_str(0, &format!("{value:?}")),
            // The message already contains the URL.
            "url" => {}
            name => drop(write!(message, " {name}={value:?}")),
        });
        match guest_label {
            Some(_) if HIDES_GUEST_OUTPUT.load(Relaxed) => {}
            Some(label) => note(&label, style, &message),
            None => note(level_label, style, &message),
        }
    }
}
