//! The route `/v1/test/clock`, which only a test server has.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
};
use loom_api::{Action, Caller, ErrorCode};
use loom_journal::Millis;
use loom_manifest::Span;
use serde::{Deserialize, Serialize};

use super::{
    error::HttpResult,
    json::{json_response, parse_json, to_json},
    server::Server,
};
use crate::test_time;

pub(super) const PATH: &str = "/v1/test/clock";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ClockRequest {
    advance: Option<Span>,
    next: bool,
}

#[derive(Serialize)]
struct ClockResponse {
    now: Millis,
    moved: bool,
}

pub(super) async fn handle(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    caller.require(Action::Operate)?;
    let clock = server.settings.test_clock.as_deref().expect("the route exists only with a test clock");
    let body =
        server.capacity.read_body(None, request.into_body(), server.body_limit(&caller, false)).await?;
    let request: ClockRequest =
        if body.trim_ascii().is_empty() { ClockRequest::default() } else { parse_json("the body", &body)? };
    let moved = match request {
        ClockRequest { advance: Some(_), next: true } => {
            return Err(ErrorCode::Invalid.with("give `advance` or `next`, and not both").into());
        }
        ClockRequest { advance: Some(span), .. } => {
            test_time::advance(&server.api, clock, span).await?;
            span.0 > 0
        }
        ClockRequest { next: true, .. } => test_time::advance_to_next_timer(&server.api, clock).await?,
        ClockRequest { .. } => false,
    };
    Ok(json_response(to_json(&ClockResponse { now: server.api.engine().now(), moved })))
}
