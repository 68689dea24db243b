//! The stream of a surface.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use loom_api::{Api, Caller, Result, operations::SurfaceView, views::StreamPosition};
use loom_journal::Surfaces;

use super::{
    cursor::Cursor,
    feed::{Feed, FeedPage, message},
    subscription::Subscription,
};
use crate::http::{error::HttpResult, server::Server};

pub(in crate::http) async fn surface(
    State(server): State<Arc<Server>>,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> HttpResult {
    let subscription = Subscription::open(server, Some(&id), request).await?;
    let cursor = Cursor::at_start(subscription.execution().expect("it was given an id").clone());
    Ok(subscription.respond(SurfaceFeed { name, cursor, surfaces: Surfaces::default(), last_sent: None }))
}

/// Sends a surface's whole value each time it changes.
struct SurfaceFeed {
    name: String,
    cursor: Cursor,
    /// The fold of the events before the cursor.
    surfaces: Surfaces,
    last_sent: Option<SurfaceView>,
}

impl Feed for SurfaceFeed {
    async fn read(&mut self, api: &Api, caller: &Caller) -> Result<FeedPage> {
        let row = api.locate(caller, &self.cursor.execution.with_generation()).await?;
        let mut text = String::new();
        if row.tip >= self.cursor.next {
            let view = api.read_surface(&row, &self.name, self.cursor.next, &mut self.surfaces).await?;
            let is_unchanged = self
                .last_sent
                .as_ref()
                .is_some_and(|sent| sent.published == view.published && sent.state.get() == view.state.get());
            if !is_unchanged {
                text = message(None, Some(StreamPosition::of(&row.id, row.tip)), &view);
                self.last_sent = Some(view);
            }
        }
        self.cursor.next = row.tip.next();
        let successor = api.engine().history().successor_of(&row).await?;
        Ok(self.cursor.page(text, row.is_closed(), successor))
    }
}
