//! Downloading a backup.

use std::{io::Read, sync::Arc};

use axum::{body::Body, extract::State, response::IntoResponse};
use futures_util::stream;
use http::header;
use loom_api::ErrorCode;
use tempfile::NamedTempFile;

use super::{error::HttpResult, server::Server};

const CHUNK_BYTES: u64 = 256 << 10;

/// Sends a backup of the subjects' keys if `OF_KEYS`, or else of everything else.
pub(super) async fn download<const OF_KEYS: bool>(State(server): State<Arc<Server>>) -> HttpResult {
    let failed = |error| ErrorCode::Unavailable.with(format!("the backup could not be made: {error}"));
    let backup = NamedTempFile::new_in(&server.settings.data).map_err(failed)?;
    server.api.backup(backup.path(), OF_KEYS).await?;
    // This unlinks the file, so its space is freed however the download ends.
    let file = backup.into_file();
    let length = file.metadata().map_err(failed)?.len().to_string();
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        match (&file).take(CHUNK_BYTES).read_to_end(&mut chunk) {
            Ok(0) => None,
            Ok(_) => Some(Ok(chunk)),
            Err(error) => Some(Err(error)),
        }
    });
    let headers = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_LENGTH, &length)];
    Ok((headers, Body::from_stream(stream::iter(chunks))).into_response())
}
