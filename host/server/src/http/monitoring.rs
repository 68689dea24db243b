//! The routes `/healthz` and `/metrics`.

use std::sync::Arc;

use axum::{extract::State, response::IntoResponse};
use http::header;
use loom_api::{ErrorCode, operations::QueueReport};

use super::{error::HttpResult, server::Server};

pub(super) const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn health(State(server): State<Arc<Server>>) -> HttpResult<&'static str> {
    server.check_not_stopping()?;
    let engine = server.api.engine();
    if let Err(cause) = engine.storage().check_health().await {
        // This route needs no token, and the cause may name a database, a role or a path. So only the log gets it.
        engine.storage().warn_of(&cause, "/healthz answers 503");
        let message = "the store cannot be written; the log and `loom doctor` say why";
        return Err(ErrorCode::Unavailable.with(message).into());
    }
    Ok("ok\n")
}

pub(super) async fn metrics(State(server): State<Arc<Server>>) -> HttpResult {
    let engine = server.api.engine();
    let open_executions = engine.store().count_executions(u64::MAX).await?;
    let queues = QueueReport::read(engine).await?;
    let text = server.telemetry.metrics.encode(&open_executions, engine.busy(), &queues);
    Ok(([(header::CONTENT_TYPE, OPENMETRICS)], text).into_response())
}
