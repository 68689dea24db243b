//! MCP over HTTP. There are no sessions, so any node takes any request.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    response::Response,
};
use http_body_util::{BodyExt, Full};
use loom_api::Caller;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use super::{Server, guard::HttpResult};
use crate::{Client, Mcp};

pub(super) async fn call(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    let ((head, body), limit) = (request.into_parts(), server.body_limit(&caller, false));
    let body = server.read_body(caller.grant.tenant.as_deref(), body, limit).await?;
    // The token is what keeps out a page that has been rebound to this address, whatever its Host.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(body.len())
        .disable_allowed_hosts();
    let mcp = Mcp(Arc::new(Client::local(server.api.clone(), caller.clone())));
    let service =
        StreamableHttpService::new(move || Ok(mcp.clone()), Arc::new(NeverSessionManager::default()), config);
    let (head, body) = service.handle(http::Request::from_parts(head, Full::new(body))).await.into_parts();
    if head.headers.get(http::header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
        return Ok(Response::from_parts(head, Body::new(body)));
    }
    let Ok(body) = body.collect().await;
    Ok(Response::from_parts(head, server.counted_afterwards(&caller, body.to_bytes().into())?.into()))
}
