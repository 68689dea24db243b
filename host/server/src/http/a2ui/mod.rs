//! A view as messages of [A2UI](https://a2ui.org) 1.0, in that protocol's basic catalog.
//!
//! This folder only translates. `view_streams` decides when a frame is sent, and `Act` decides what an action does.
//!
//! | File | Its job |
//! |---|---|
//! | `scene` | turns a frame into A2UI's components and data |
//! | `markdown` | escapes text, because A2UI's `Text` takes Markdown |
//! | `surface` | remembers what a client has, and sends only what differs |
//! | `drafts` | adds the progress of running steps to a `stream` component |
//! | `action` | turns a client's action message into an `Act` |

mod action;
mod drafts;
mod markdown;
mod scene;
mod surface;

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Path, Request, State},
    routing::{get, post},
};
use http::Method;
use loom_api::{Action, Caller};
use serde::Deserialize;
use surface::Surface;

use super::{
    error::HttpResult,
    json::{json_response, parse_query, to_json},
    openapi::{Access, RouteInfo},
    routes::{CustomRoute, EVENT_STREAM, JSON},
    server::Server,
    view_streams,
};

const PATH: &str = "/v1/views/{name}/a2ui";
/// The `version` of every message, in both directions.
const VERSION: &str = "1.0";

pub(super) fn routes() -> Vec<CustomRoute> {
    vec![
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: PATH,
                access: Access::Scoped(Some(Action::Watch)),
                media_type: EVENT_STREAM,
                summary: "Streams a view as A2UI 1.0 messages. Give the execution as `?execution=`.",
            },
            handler: get(stream),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::POST,
                path: PATH,
                access: Access::Scoped(None),
                media_type: JSON,
                summary: "Carries out an A2UI `action` message. The token needs `answer` for a gate, or `call` for a request.",
            },
            handler: post(act),
        },
    ]
}

async fn stream(State(server): State<Arc<Server>>, Path(name): Path<String>, request: Request) -> HttpResult {
    let surface = Surface::new(request.headers().get("last-event-id"))?;
    view_streams::open(server, name, request, surface).await
}

async fn act(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    request: Request,
) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        execution: String,
    }

    let Query { execution } = parse_query(request.uri())?;
    let limit = server.body_limit(&caller, false);
    let body = server.capacity.read_body(caller.party(), request.into_body(), limit).await?;
    let outcome = server.call(&caller, action::parse(name, execution, &body)?).await?;
    Ok(json_response(server.capacity.count_response_after_write(&caller, to_json(&outcome))?))
}
