//! API errors as HTTP responses.

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use loom_api::{Error, ErrorCode};

use super::json::{json_response, to_json};

/// An error that a handler returns. [`Error`] belongs to another crate, so it cannot implement `IntoResponse`.
pub(super) struct HttpError(pub(super) Error);

pub(super) type HttpResult<T = Response> = Result<T, HttpError>;

impl<E: Into<Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let Self(error) = self;
        let mut response = json_response(to_json(&serde_json::json!({"error": error})));
        *response.status_mut() =
            StatusCode::from_u16(error.code as u16).expect("every error code is an HTTP status");
        let headers = response.headers_mut();
        match error.code {
            ErrorCode::Unauthenticated => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            ErrorCode::TooMany | ErrorCode::Unavailable => {
                headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
            }
            _ => {}
        }
        response
    }
}
