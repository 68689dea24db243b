//! Parsing requests, and writing JSON responses.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{Uri, header};
use loom_api::{ErrorCode, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Parses `json`, which may start with a byte order mark. `what` names it in an error.
pub(super) fn parse_json<'a, T: Deserialize<'a>>(what: &str, json: &'a [u8]) -> Result<T> {
    let json = json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json);
    serde_json::from_slice(json)
        .map_err(|error| ErrorCode::Invalid.with(format!("{what} is not right: {error}")))
}

pub(super) fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    parse_urlencoded(uri.query().unwrap_or_default())
}

pub(super) fn parse_urlencoded<T: DeserializeOwned>(query: &str) -> Result<T> {
    serde_urlencoded::from_str(query)
        .map_err(|error| ErrorCode::Invalid.with(format!("invalid query: {error}")))
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every map in a response has string keys")
}

pub(super) fn json_response(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}
