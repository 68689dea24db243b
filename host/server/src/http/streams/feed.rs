//! What a stream says.

use loom_api::{Api, Caller, Result, views::StreamPosition};
use loom_engine::notify::Delta;
use loom_journal::Json;
use serde::Serialize;

/// An empty comment, which clients ignore.
pub(in crate::http) const HEARTBEAT: &str = ":\n\n";

/// The source of one stream's messages.
pub(in crate::http) trait Feed: Send + 'static {
    /// True if the client must get messages in the order in which the feed made them. Otherwise, queued progress is
    /// sent before the page that was just read, because that page may hold the outcome of the attempt.
    const KEEPS_ORDER: bool = false;

    /// Returns the messages for what is new in the store. This is called at the start, after each page that
    /// had text, and whenever there may have been a commit. An error closes the stream.
    fn read(&mut self, api: &Api, caller: &Caller) -> impl Future<Output = Result<FeedPage>> + Send;

    /// Returns the messages for the progress of a step of the chain, or of one of its descendants.
    fn progress(&mut self, _delta: &Delta) -> String {
        String::new()
    }
}

/// The result of one read of the store.
#[derive(Default)]
pub(in crate::http) struct FeedPage {
    /// The messages to send. It is empty if nothing is new.
    pub(in crate::http) text: String,
    /// True if the stream closes after `text`.
    pub(in crate::http) is_last: bool,
}

/// Formats one message. Its JSON is on one line, so no value can end the message early.
pub(in crate::http) fn message(
    event: Option<&str>,
    id: Option<StreamPosition>,
    data: &impl Serialize,
) -> String {
    let event = event.map(|event| format!("event: {event}\n")).unwrap_or_default();
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    format!("{event}{id}data: {}\n\n", Json::of(data).minified())
}
