//! The HTTP response that a webhook's tool chooses.

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use loom_api::views::Value;
use serde::Deserialize;

const JSON: &str = "application/json";

/// The `response` in a tool's output.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ResponseSpec {
    status: Option<u16>,
    content_type: Option<String>,
    /// A string is sent as its text, and any other value as JSON.
    body: Option<Value>,
}

/// Builds the response from the output's `response` or `reply`. An error says what is wrong with them.
pub(super) fn build(spec: Option<ResponseSpec>, reply: Option<Value>) -> Result<Response, String> {
    let mut response = match (spec, reply) {
        (Some(_), Some(_)) => return Err("it has both a `response` and a `reply`; keep one".into()),
        (Some(spec), None) => spec.build()?,
        (None, Some(reply)) => ([(header::CONTENT_TYPE, JSON)], reply.get().to_owned()).into_response(),
        (None, None) => ([(header::CONTENT_TYPE, JSON)], "{}").into_response(),
    };
    // A tool may echo text from an untrusted sender, and the inspector keeps its token at this origin. So a
    // browser must download the body and not display it. If it displays the body anyway, it must run nothing.
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'"));
    Ok(response)
}

impl ResponseSpec {
    fn build(self) -> Result<Response, String> {
        let status = match self.status.unwrap_or(200) {
            code @ (200..=299 | 400..=599) => StatusCode::from_u16(code).expect("the code has three digits"),
            code => return Err(format!("`response.status` is {code}, and must be 200 to 299 or 400 to 599")),
        };
        let (default_type, body) = match self.body {
            Some(json) if json.get().starts_with('"') => {
                let text: String = serde_json::from_str(json.get())
                    .map_err(|error| format!("`response.body` is not valid text: {error}"))?;
                (Some("text/plain; charset=utf-8"), text)
            }
            Some(json) => (Some(JSON), json.get().to_owned()),
            None => (None, String::new()),
        };
        let mut response = (status, axum::body::Body::from(body)).into_response();
        if let Some(content_type) = self.content_type.as_deref().or(default_type) {
            let value = parse_media_type(content_type)
                .ok_or("`response.contentType` is not a media type, such as \"text/plain\"")?;
            response.headers_mut().insert(header::CONTENT_TYPE, value);
        }
        Ok(response)
    }
}

fn parse_media_type(text: &str) -> Option<HeaderValue> {
    text.parse::<mime::Mime>().ok()?;
    text.parse().ok()
}
