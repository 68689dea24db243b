//! The table of routes.

use std::{future::ready, sync::Arc};

use axum::{
    Extension, Router,
    extract::Request,
    middleware::{from_fn_with_state, map_request},
    response::Response,
    routing::{MethodRouter, get, on, post},
};
use http::{Method, StatusCode};
use loom_api::{
    Action, Caller, ErrorCode, Operation,
    operations::{OperationVisitor, visit_all},
};

use super::{
    a2ui, backup, cors,
    error::HttpError,
    inspector,
    json::{json_response, to_json},
    link_page, mcp, middleware, monitoring,
    openapi::{self, Access, RouteInfo},
    operations, rpc,
    server::Server,
    streams, test_clock, view_streams, webhooks,
};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";
const BINARY: &str = "application/octet-stream";

/// A route that is not an [`Operation`], because it is not one JSON request with one JSON response.
pub(super) struct CustomRoute {
    pub(super) info: RouteInfo,
    pub(super) handler: MethodRouter<Arc<Server>>,
}

fn custom_routes() -> Vec<CustomRoute> {
    [core_routes(), view_streams::routes(), a2ui::routes(), link_page::routes()]
        .into_iter()
        .flatten()
        .collect()
}

fn core_routes() -> Vec<CustomRoute> {
    vec![
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/healthz",
                access: Access::Public,
                media_type: "text/plain",
                summary: "Returns 200 while the node is ready and its store can be written.",
            },
            handler: get(monitoring::health),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::POST,
                path: "/webhooks/{name}",
                access: Access::Public,
                media_type: JSON,
                summary: "Passes the request to a declared webhook's tool, and carries out the actions that the tool returns.",
            },
            handler: post(webhooks::receive),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/webhooks/{name}",
                access: Access::Public,
                media_type: JSON,
                summary: "Lets a declared webhook's tool respond when a sender verifies the URL. This changes nothing.",
            },
            handler: get(webhooks::receive),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/v1/executions/{id}/stream",
                access: Access::Scoped(Some(Action::Watch)),
                media_type: EVENT_STREAM,
                summary: "Streams a chain's committed events, and the progress of its tools and children. Without `read`, the only events are an agent's conversation. Resume with `Last-Event-ID` or `?from=`.",
            },
            handler: get(streams::events),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/v1/executions/{id}/surfaces/{name}/stream",
                access: Access::Scoped(Some(Action::Watch)),
                media_type: EVENT_STREAM,
                summary: "Streams a surface's whole value each time it changes.",
            },
            handler: get(streams::surface),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::POST,
                path: "/v1/modules",
                access: Access::Token(Some(Action::Operate)),
                media_type: JSON,
                summary: "Deploys the flows of a `.wasm` file. The request's body is the file.",
            },
            handler: post(operations::deploy_module),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/v1/backup",
                access: Access::Token(Some(Action::Operate)),
                media_type: BINARY,
                summary: "Returns a backup of everything except the subjects' keys.",
            },
            handler: get(backup::download::<false>),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/v1/backup/keys",
                access: Access::Token(Some(Action::Operate)),
                media_type: BINARY,
                summary: "Returns a backup of the subjects' keys. It is empty if there are no keys.",
            },
            handler: get(backup::download::<true>),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/metrics",
                access: Access::Token(Some(Action::Metrics)),
                media_type: monitoring::OPENMETRICS,
                summary: "Returns metrics for Prometheus.",
            },
            handler: get(monitoring::metrics),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: "/v1/openapi.json",
                access: Access::Token(None),
                media_type: JSON,
                summary: "Returns this document.",
            },
            handler: get(openapi_document),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::POST,
                path: "/mcp",
                access: Access::Token(None),
                media_type: JSON,
                summary: "Serves the Model Context Protocol. Its tools are the flows that `/v1/offers` lists.",
            },
            // A 405 tells an MCP client that there is no stream to listen to and no session to end.
            handler: post(mcp::handle)
                .get(StatusCode::METHOD_NOT_ALLOWED)
                .delete(StatusCode::METHOD_NOT_ALLOWED),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::POST,
                path: "/rpc",
                access: Access::Token(None),
                media_type: JSON,
                summary: "Serves JSON-RPC 2.0. Each method requires the same action as its HTTP route.",
            },
            handler: post(rpc::handle),
        },
    ]
}

pub(super) fn router(server: Arc<Server>) -> Router {
    let mut public = Router::new().route("/", get(inspector::page));
    let mut protected = Router::new();
    visit_all(&mut AddRoutes(&mut protected));
    for CustomRoute { info, handler } in custom_routes() {
        match info.access {
            Access::Public => public = public.route(info.path, handler),
            Access::Token(action) | Access::Scoped(action) => {
                let takes_scoped = matches!(info.access, Access::Scoped(_));
                let require_action = move |Extension(caller): Extension<Caller>, request: Request| {
                    ready(caller.require_route(action, takes_scoped).map(|()| request).map_err(HttpError))
                };
                protected = protected.route(info.path, handler.layer(map_request(require_action)));
            }
        }
    }
    if server.settings.test_clock.is_some() {
        protected = protected.route(test_clock::PATH, post(test_clock::handle));
    }
    let mut protected = protected
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_route)
        .layer(from_fn_with_state(server.clone(), middleware::require_token));
    // This goes around `require_token`, because a preflight has no token and a page must be able to read a 401.
    if let Some(cors) = cors::layer(&server.settings.origins) {
        protected = protected.layer(cors);
    }
    public.merge(protected).layer(from_fn_with_state(server.clone(), middleware::record)).with_state(server)
}

/// Adds the route of each operation to a router.
struct AddRoutes<'a>(&'a mut Router<Arc<Server>>);

impl OperationVisitor for AddRoutes<'_> {
    fn visit<O: Operation>(&mut self) {
        let method = O::ROUTE.method.try_into().expect("an operation has a standard method");
        *self.0 = std::mem::take(self.0).route(O::ROUTE.path, on(method, operations::handle::<O>));
    }
}

async fn openapi_document() -> Response {
    let custom = custom_routes().into_iter().map(|route| route.info);
    json_response(to_json(&openapi::document(custom)))
}

async fn no_such_route() -> HttpError {
    HttpError(ErrorCode::NotFound.with("there is no such route; /v1/openapi.json lists them"))
}
