//! Turning an HTTP request into an operation, and its output into a response.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{RawPathParams, Request, State, rejection::RawPathParamsRejection},
};
use http::Method;
use loom_api::{
    Caller, ErrorCode, Operation, Result,
    operations::{Deploy, Module, Package},
};
use loom_journal::Json;
use serde::de::value::MapDeserializer;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{
    error::HttpResult,
    json::{json_response, parse_json, parse_query, parse_urlencoded, to_json},
    server::Server,
};

/// A read that has waited this long checks its token again, because the token may have been revoked meanwhile.
const LONG_POLL: Duration = Duration::from_secs(1);

/// The handler of every operation's route.
pub(super) async fn handle<O: Operation>(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    path: std::result::Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
) -> HttpResult {
    // `Api::call` checks this too, but checking here means that a forbidden request's body is never read.
    caller.require_route(O::ROUTE.action, O::ROUTE.takes_scoped)?;
    let mut parameters: Vec<(String, String)> = parse_query(request.uri())?;
    let path = path.map_err(|error| ErrorCode::Invalid.with(error))?;
    parameters.extend(path.iter().map(|(name, value)| (name.into(), value.into())));

    let response = if O::ROUTE.method == Method::GET {
        let encoded = serde_urlencoded::to_string(parameters).expect("pairs of strings can be encoded");
        let (head, _body) = request.into_parts();
        let started = Instant::now();
        let output = server.call::<O>(&caller, parse_urlencoded(&encoded)?).await?;
        if started.elapsed() >= LONG_POLL {
            server.authenticate(&head.headers).await?;
        }
        server.capacity.count_response(&caller, to_json(&output))?
    } else {
        let limit = server.body_limit(&caller, O::TAKES_CODE);
        let body = server.capacity.read_body(caller.party(), request.into_body(), limit).await?;
        let output = server.call::<O>(&caller, parse_post(&body, parameters)?).await?;
        server.capacity.count_response_after_write(&caller, to_json(&output))?
    };
    Ok(json_response(response))
}

/// Builds an operation from a JSON body and from the parameters of the path and query. A parameter
/// overrides the body's field of the same name.
fn parse_post<O: Operation>(body: &[u8], parameters: Vec<(String, String)>) -> Result<O> {
    let parameters =
        Vec::from_iter(parameters.into_iter().map(|(name, value)| (name, Json::of(&value).raw())));
    let mut fields: BTreeMap<String, &RawValue> =
        if body.trim_ascii().is_empty() { BTreeMap::new() } else { parse_json("the body", body)? };
    fields.extend(parameters.iter().map(|(name, value)| (name.clone(), &**value)));
    O::deserialize(MapDeserializer::<_, serde_json::Error>::new(fields.into_iter())).map_err(|error| {
        // A line and column would count from the start of one field, and not from the start of the body.
        let message = error.to_string();
        let position = format!(" at line {} column {}", error.line(), error.column());
        let cause = message.strip_suffix(&position).unwrap_or(&message);
        ErrorCode::Invalid.with(format!("the request is not right: {cause}"))
    })
}

/// Deploys the `.wasm` file that is the request's body.
pub(super) async fn deploy_module(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    let limit = server.api.engine().limits().module.0;
    let bytes = server.capacity.read_body(None, request.into_body(), limit).await?;
    // Errors refer to a module by its path, so this one is called "the body".
    let modules = [("the body".into(), Module((*bytes).into()))].into();
    let output = server.call(&caller, Deploy { package: Package { modules, ..Package::default() } }).await?;
    Ok(json_response(to_json(&output)))
}
