//! Answers that are not JSON.

use std::{io::Read, sync::Arc};

use axum::{body::Body, extract::State, response::IntoResponse};
use http::header;
use loom_api::ErrorCode;

use super::{Server, guard::HttpResult};

pub(super) const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PIECE: u64 = 256 << 10;

pub(super) async fn metrics(State(server): State<Arc<Server>>) -> HttpResult {
    let open = server.api.store().census(u64::MAX).await?;
    let text = server.telemetry.metrics.encode(&open, server.api.engine.busy());
    Ok(([(header::CONTENT_TYPE, OPENMETRICS)], text).into_response())
}

pub(super) async fn backup<const OF_KEYS: bool>(State(server): State<Arc<Server>>) -> HttpResult {
    let failed = |error| ErrorCode::Unavailable.with(format!("the backup could not be made: {error}"));
    let copy = tempfile::NamedTempFile::new_in(&server.settings.data).map_err(failed)?;
    server.api.backup(copy.path(), OF_KEYS).await?;
    // With no name, it goes when the download ends in any way.
    let file = copy.into_file();
    let length = file.metadata().map_err(failed)?.len().to_string();
    let read = move || {
        let mut piece = Vec::new();
        (&file).take(PIECE).read_to_end(&mut piece).map(|count| (count > 0).then_some(piece)).transpose()
    };
    let headers = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_LENGTH, &length)];
    Ok((headers, Body::from_stream(futures_util::stream::iter(std::iter::from_fn(read)))).into_response())
}
