//! The stream of a chain's events and progress.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use http::HeaderValue;
use loom_api::{Action, Api, Caller, ErrorCode, Result, operations::Events, views::StreamPosition};
use loom_engine::notify::Delta;
use loom_journal::{ExecutionId, Sequence, Status};
use serde::Deserialize;

use super::{
    cursor::Cursor,
    feed::{Feed, FeedPage, HEARTBEAT, message},
    subscription::Subscription,
};
use crate::http::{error::HttpResult, json::parse_query, server::Server};

pub(in crate::http) async fn events(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    request: Request,
) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        from: Option<Sequence>,
    }

    let query: Query = parse_query(request.uri())?;
    let last_event_id = request.headers().get("last-event-id").cloned();
    let subscription = Subscription::open(server.clone(), Some(&id), request).await?;
    let caller = subscription.caller();
    let execution = subscription.execution().expect("it was given an id");
    let cursor = match last_event_id {
        Some(last_event_id) => cursor_after(&server.api, caller, execution, &last_event_id).await?,
        None => Cursor { execution: execution.clone(), next: query.from.unwrap_or(Sequence(0)) },
    };
    if caller.may(Action::Read) {
        Ok(subscription.respond(EventFeed { cursor }))
    } else {
        Ok(subscription.respond(WatchFeed { cursor, last_status: None }))
    }
}

/// Returns where a stream resumes, in the chain that `member` belongs to.
async fn cursor_after(
    api: &Api,
    caller: &Caller,
    member: &ExecutionId,
    last_event_id: &HeaderValue,
) -> Result<Cursor> {
    let invalid = || ErrorCode::Invalid.with("Last-Event-ID is not an id that this stream sent");
    let last = last_event_id.to_str().ok().and_then(StreamPosition::parse).ok_or_else(invalid)?;
    let row = api.locate(caller, &last.execution_in(member)).await?;
    if row.tip < last.sequence {
        return Err(invalid());
    }
    Ok(Cursor { execution: row.id, next: last.sequence.next() })
}

/// Sends each committed event, and the progress of running tools.
struct EventFeed {
    cursor: Cursor,
}

impl Feed for EventFeed {
    async fn read(&mut self, api: &Api, caller: &Caller) -> Result<FeedPage> {
        let request = Events {
            id: self.cursor.execution.with_generation(),
            from: Some(self.cursor.next),
            archived: Some(true),
            ..Events::default()
        };
        let page = api.call(caller, request).await?;
        let mut text = String::new();
        for event in &page.events {
            text += &message(None, Some(StreamPosition::of(&event.execution_id, event.sequence)), event);
        }
        self.cursor.next = page.next;
        Ok(self.cursor.page(text, page.ended, page.successor))
    }

    fn progress(&mut self, delta: &Delta) -> String {
        message(Some("progress"), None, delta)
    }
}

/// Sends what the action `watch` may see: an agent's conversation, each change of status, and progress.
struct WatchFeed {
    cursor: Cursor,
    last_status: Option<Status>,
}

impl Feed for WatchFeed {
    async fn read(&mut self, api: &Api, caller: &Caller) -> Result<FeedPage> {
        let row = api.locate(caller, &self.cursor.execution.with_generation()).await?;
        let mut text = String::new();
        if row.tip >= self.cursor.next {
            let (events, next) = api.read_conversation(caller, &row, self.cursor.next).await?;
            for event in &events {
                text += &message(None, Some(StreamPosition::of(&row.id, event.sequence)), event);
            }
            self.cursor.next = next;
        }
        if row.tip >= self.cursor.next {
            // With something to send, the stream reads the next page at once.
            return Ok(FeedPage { text: text + HEARTBEAT, is_last: false });
        }
        let status = row.listing.status;
        if !row.has_successor() && self.last_status.replace(status) != Some(status) {
            let change = serde_json::json!({"executionId": row.id.chain(), "status": status});
            text += &message(Some("status"), None, &change);
        }
        let successor = api.engine().history().successor_of(&row).await?;
        Ok(self.cursor.page(text, row.is_closed(), successor))
    }

    fn progress(&mut self, delta: &Delta) -> String {
        message(Some("progress"), None, delta)
    }
}
