//! From a request to an operation.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{RawPathParams, Request, State, rejection::RawPathParamsRejection},
    middleware::from_fn_with_state,
    routing::{MethodRouter, get, on, post},
};
use http::{Method, StatusCode};
use loom_api::{
    Action, Caller, ErrorCode, LONGEST_WAIT, Operation, Result,
    operations::{Deploy, Module, Package, Visitor, visit_all},
    views::Value,
};
use loom_journal::Json;

use super::{
    Server, downloads,
    guard::{self, HttpError, HttpResult, json_response, to_json},
    inspector, mcp, openapi, rpc, streams, webhooks,
};

/// Past its longest wait, a request is held up only by a store that does not answer.
const GIVE_UP: Duration = Duration::from_millis(LONGEST_WAIT.0 + 30_000);

/// A route that is not one JSON request and its answer.
pub(super) struct Special {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) access: Access,
    /// The media type of its answer.
    pub(super) gives: &'static str,
    pub(super) summary: &'static str,
    handler: MethodRouter<Arc<Server>>,
}

#[derive(Clone, Copy)]
pub(super) enum Access {
    Anybody,
    Token(Option<Action>),
}

pub(super) fn specials() -> Vec<Special> {
    use Access::{Anybody, Token};
    const JSON: &str = "application/json";
    const EVENTS: &str = "text/event-stream";
    let needs = |action| Token(Some(action));
    let special = |method, path, access, gives, handler, summary| Special {
        method,
        path,
        access,
        gives,
        summary,
        handler,
    };
    vec![
        special(
            Method::GET,
            "/healthz",
            Anybody,
            "text/plain",
            get(health),
            "Answers 200 while the node is ready and its store can be written.",
        ),
        special(
            Method::POST,
            "/webhooks/{name}",
            Anybody,
            JSON,
            post(webhooks::receive),
            "Gives a request to a declared webhook's tool, and does what that says.",
        ),
        special(
            Method::GET,
            "/webhooks/{name}",
            Anybody,
            JSON,
            get(webhooks::receive),
            "Lets a declared webhook's tool answer a sender's check of the address. It changes nothing.",
        ),
        special(
            Method::GET,
            "/v1/executions/{id}/stream",
            needs(Action::Read),
            EVENTS,
            get(streams::events),
            "Streams a chain's committed events and its tools' progress. It resumes by `Last-Event-ID`, or at `?from=`.",
        ),
        special(
            Method::GET,
            "/v1/executions/{id}/surfaces/{name}/stream",
            needs(Action::Read),
            EVENTS,
            get(streams::surface),
            "Streams a surface, whole, at each change.",
        ),
        special(
            Method::POST,
            "/v1/modules",
            needs(Action::Operate),
            JSON,
            post(upload),
            "Deploys the flows of the `.wasm` file that is the body.",
        ),
        special(
            Method::GET,
            "/v1/backup",
            needs(Action::Operate),
            "application/octet-stream",
            get(downloads::backup::<false>),
            "Gives a backup of all but the subjects' keys.",
        ),
        special(
            Method::GET,
            "/v1/backup/keys",
            needs(Action::Operate),
            "application/octet-stream",
            get(downloads::backup::<true>),
            "Gives a backup of those keys, which is empty if there are none.",
        ),
        special(
            Method::GET,
            "/metrics",
            needs(Action::Metrics),
            downloads::OPENMETRICS,
            get(downloads::metrics),
            "Gives metrics for Prometheus.",
        ),
        special(
            Method::GET,
            "/v1/openapi.json",
            Token(None),
            JSON,
            get(async || json_response(to_json(&openapi::document()))),
            "Gives this document.",
        ),
        special(
            Method::POST,
            "/mcp",
            Token(None),
            JSON,
            // Its clients take a 405 to mean that there is no stream to listen to and no session to end.
            post(mcp::call).get(StatusCode::METHOD_NOT_ALLOWED).delete(StatusCode::METHOD_NOT_ALLOWED),
            "Takes the Model Context Protocol. Its tools are the flows of `/v1/offers`.",
        ),
        special(
            Method::POST,
            "/rpc",
            Token(None),
            JSON,
            post(rpc::call),
            "Takes JSON-RPC 2.0. Each method needs the action of its operation.",
        ),
    ]
}

struct Routes(Router<Arc<Server>>);

impl Visitor for Routes {
    fn visit<O: Operation>(&mut self) {
        let method = O::ROUTE.method.try_into().expect("it is a standard method");
        self.0 = std::mem::take(&mut self.0).route(O::ROUTE.path, on(method, operate::<O>));
    }
}

pub(super) fn router(server: Arc<Server>) -> Router {
    let (mut guarded, mut open) = (Routes(Router::new()), Router::new().route("/", get(inspector::page)));
    visit_all(&mut guarded);
    let Routes(mut guarded) = guarded;
    for Special { path, access, handler, .. } in specials() {
        match access {
            Access::Anybody => open = open.route(path, handler),
            Access::Token(action) => {
                let check = move |Extension(caller): Extension<Caller>, request: Request| {
                    std::future::ready(caller.may(action).map(|()| request).map_err(HttpError))
                };
                guarded = guarded.route(path, handler.layer(axum::middleware::map_request(check)));
            }
        }
    }
    let missing =
        async || HttpError(ErrorCode::NotFound.with("there is no such route; /v1/openapi.json lists them"));
    let guarded = guarded
        .fallback(missing)
        .method_not_allowed_fallback(missing)
        .layer(from_fn_with_state(server.clone(), guard::require_token));
    open.merge(guarded).layer(from_fn_with_state(server.clone(), guard::account)).with_state(server)
}

async fn health(State(server): State<Arc<Server>>) -> HttpResult<&'static str> {
    if server.api.is_stopping() {
        return Err(ErrorCode::Unavailable.with("the server is stopping").into());
    }
    if let Err(why) = server.api.engine.storage().check_health().await {
        // Anybody may ask, and the cause can name a database, a role or a path.
        server.api.engine.storage().warn_of(&why, "/healthz answers 503");
        return Err(ErrorCode::Unavailable
            .with("the store cannot be written; the log and `loom doctor` say why")
            .into());
    }
    Ok("ok\n")
}

async fn operate<O: Operation>(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    path: std::result::Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
) -> HttpResult {
    // Before the body, which is then never read.
    caller.may(O::ROUTE.action)?;
    let mut pairs: Vec<(String, String)> = query(&request)?;
    let path = path.map_err(|error| ErrorCode::Invalid.with(error))?;
    pairs.extend(path.iter().map(|(name, value)| (name.into(), value.into())));
    if O::ROUTE.method == Method::GET {
        let operation: O = parse_query(&serde_urlencoded::to_string(pairs).expect("they are text"))?;
        return Ok(json_response(server.counted(&caller, to_json(&server.call(&caller, operation).await?))?));
    }
    let limit = server.body_limit(&caller, O::TAKES_CODE);
    let body = server.read_body(caller.grant.tenant.as_deref(), request.into_body(), limit).await?;
    let mut fields = match body.trim_ascii().is_empty() {
        true => BTreeMap::new(),
        false => parse::<BTreeMap<String, Value>>("the body", &body)?,
    };
    fields.extend(pairs.into_iter().map(|(name, value)| (name, Json::of(&value).raw())));
    let operation: O = parse("the request", &to_json(&std::mem::take(&mut fields))).map_err(|error| {
        // That place is in the merged fields, and not in what was sent.
        error.code.with(error.message.rsplit_once(" at line ").map_or(&*error.message, |it| it.0))
    })?;
    Ok(json_response(server.counted_afterwards(&caller, to_json(&server.call(&caller, operation).await?))?))
}

async fn upload(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    let bytes = server.read_body(None, request.into_body(), server.api.engine.limits().module.0).await?;
    let package =
        Package { modules: [("the body".into(), Module((*bytes).into()))].into(), ..Package::default() };
    Ok(json_response(to_json(&server.call(&caller, Deploy { package }).await?)))
}

impl Server {
    pub(super) async fn call<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        let stalled = |_| {
            ErrorCode::Unavailable.with("the store has not answered, so this may or may not have been done")
        };
        let output =
            tokio::time::timeout(GIVE_UP, self.api.call(caller, operation)).await.map_err(stalled)??;
        if O::ROUTE.method == Method::POST && O::ROUTE.action == Some(Action::Operate) {
            tracing::info!(
                route = O::ROUTE.path,
                token = &*caller.name,
                "an operator's request was carried out"
            );
        }
        Ok(output)
    }
}

pub(super) fn query<T: serde::de::DeserializeOwned>(request: &Request) -> Result<T> {
    parse_query(request.uri().query().unwrap_or_default())
}

fn parse_query<T: serde::de::DeserializeOwned>(query: &str) -> Result<T> {
    serde_urlencoded::from_str(query)
        .map_err(|error| ErrorCode::Invalid.with(format!("the query is not right: {error}")))
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    serde_json::from_slice(json)
        .map_err(|error| ErrorCode::Invalid.with(format!("{what} is not right: {error}")))
}
