//! The layers that run around every handler.

use std::sync::Arc;

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use http::{HeaderValue, header};
use tokio::time::Instant;

use super::{error::HttpResult, server::Server};

/// A response extension that tells [`record`] which token made the request.
#[derive(Clone)]
struct TokenName(Arc<str>);

/// Refuses a request without a valid token, or for which the server has no capacity. Otherwise it passes
/// the `Caller` and the `RequestPermit` to the handler, as extensions of the request.
pub(super) async fn require_token(
    State(server): State<Arc<Server>>,
    mut request: Request,
    next: Next,
) -> HttpResult {
    let caller = server.authenticate(request.headers()).await?;
    server.check_not_stopping()?;
    let permit = server.capacity.admit_caller(&caller)?;
    let token_name = if caller.is_scoped() {
        TokenName(format!("a scoped token of {}", caller.name).into())
    } else {
        TokenName(caller.name.clone())
    };
    request.extensions_mut().insert(caller);
    // A stream takes this clone, so that it still counts after its handler has returned.
    request.extensions_mut().insert(permit.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(token_name);
    drop(permit);
    Ok(response)
}

/// Counts and logs every request. It also tells browsers not to cache the response or guess its media type.
pub(super) async fn record(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method = request.method().clone();
    let started = Instant::now();
    let mut response = next.run(request).await;
    let elapsed = started.elapsed();

    let status = response.status().as_u16();
    server.telemetry.metrics.record_request(&route, status, elapsed);
    let token = response.extensions().get::<TokenName>().map(|name| &*name.0);
    let ms = elapsed.as_millis() as u64;
    if status == 500 || status == 403 {
        tracing::warn!(%method, route, status, token, ms, "a request was refused");
    } else {
        tracing::debug!(%method, route, status, token, ms, "a request was answered");
    }

    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
