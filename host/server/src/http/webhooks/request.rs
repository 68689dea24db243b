//! The input that a webhook's tool gets for a request.
//!
//! A signature covers the bytes that were sent, and a parser needs their text. The two differ when
//! the body has a byte order mark or another charset, so the tool gets both.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, request::Parts};
use loom_egress::body::decode;
use serde_json::{Map, Value};

/// Returns the tool's input.
pub(super) fn describe(head: &Parts, body: &[u8]) -> Map<String, Value> {
    let mut fields = Map::new();
    fields.insert("method".into(), head.method.as_str().into());
    fields.insert("headers".into(), join_headers(&head.headers).into());
    fields.insert("query".into(), head.uri.query().unwrap_or_default().into());
    match str::from_utf8(body) {
        Ok(exact) => fields.insert("body".into(), exact.into()),
        Err(_) => fields.insert("bodyBase64".into(), BASE64_STANDARD.encode(body).into()),
    };
    let decoded = decode(&head.headers, body);
    if decoded.is_exact {
        fields.insert("text".into(), decoded.text.into());
    }
    fields
}

/// The values of a repeated header are joined with commas.
fn join_headers(headers: &HeaderMap) -> Map<String, Value> {
    let mut joined = Map::new();
    for name in headers.keys() {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        joined.insert(name.as_str().into(), values.collect::<Vec<_>>().join(", ").into());
    }
    joined
}
