//! MCP over HTTP. It has no sessions, so any node can serve any request.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    response::Response,
};
use http::header;
use http_body_util::{BodyExt, Full};
use loom_api::Caller;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use super::{error::HttpResult, server::Server};
use crate::{client::Client, mcp::Mcp};

pub(super) async fn handle(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    let (head, body) = request.into_parts();
    let limit = server.body_limit(&caller, false);
    let body = server.capacity.read_body(caller.party(), body, limit).await?;
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(body.len())
        // The token already defeats DNS rebinding, so there is no need to check the Host header.
        .disable_allowed_hosts();
    let mcp = Mcp(Arc::new(Client::local(server.api.clone(), caller.clone())));
    let service =
        StreamableHttpService::new(move || Ok(mcp.clone()), Arc::new(NeverSessionManager::default()), config);

    let (head, body) = service.handle(http::Request::from_parts(head, Full::new(body))).await.into_parts();
    if head.headers.get(header::CONTENT_TYPE).is_some_and(|media_type| media_type == "text/event-stream") {
        return Ok(Response::from_parts(head, Body::new(body)));
    }
    let Ok(body) = body.collect().await;
    let body = server.capacity.count_response_after_write(&caller, body.to_bytes().into())?;
    Ok(Response::from_parts(head, body.into()))
}
