//! The HTTP client that `rmcp` uses. It sends every message through the broker.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use loom_egress::{
    Body, Error, GrantedCall, Timeouts,
    answer::{self, InvalidBytes},
    body::media_type,
};
use loom_engine::attempt::Report;
use loom_journal::{Failure, FailureKind, code, excerpt};
use parking_lot::Mutex;
use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_stream::{Sse, SseStream};

use crate::endpoint;

const SESSION_HEADER: &str = "mcp-session-id";
/// With these statuses, a server rejects the message itself.
const REJECTIONS: [StatusCode; 4] = [
    StatusCode::BAD_REQUEST,
    StatusCode::NOT_FOUND,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::UNPROCESSABLE_ENTITY,
];

type TransportError = StreamableHttpError<std::io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct HttpClient {
    attempt: GrantedCall,
    /// The report for the first request that failed. It is kept here because `rmcp` would reduce it to text.
    first_failure: Arc<Mutex<Option<Report>>>,
}

impl HttpClient {
    pub(super) fn new(attempt: GrantedCall) -> Self {
        Self { attempt, first_failure: Arc::default() }
    }

    /// The report for an `error` from `rmcp`. If a request has failed, that failure is the better explanation.
    pub(super) fn report(&self, what: &str, error: impl Display) -> Report {
        if let Some(report) = self.first_failure.lock().take() {
            return report;
        }
        let message = self.attempt.secrets().scrub(format!("{what}: {error}"));
        Report::Failed(Failure::new(FailureKind::Transient, "mcp.protocol", excerpt(&message)))
    }

    /// Forgets a failure that `rmcp` has recovered from.
    pub(super) fn forget_failure(&self) {
        self.first_failure.lock().take();
    }

    /// Keeps `report`, and returns an error that only tells `rmcp` to give up.
    fn fail(&self, report: Report) -> TransportError {
        self.first_failure.lock().get_or_insert(report);
        StreamableHttpError::UnexpectedEndOfStream
    }

    fn fail_with_broker_error(&self, error: Error) -> TransportError {
        // The broker has refused to send the call, so the server has seen only the handshake.
        if matches!(error, Error::RequestBodySize(_)) {
            self.attempt.call.forget_requests();
        }
        self.fail(match endpoint::report_error(&self.attempt, &error) {
            // The attempt was marked as sending just in case, so an interruption would always be in doubt.
            // For a failure, the engine goes by whether the broker saw the request leave.
            Report::Interrupted(failure) if failure.code == code::NETWORK => {
                Report::Failed(Failure { code: "mcp.network".into(), ..failure })
            }
            report => report,
        })
    }

    async fn send(
        &self,
        method: Method,
        body: Vec<u8>,
        session: Option<Arc<str>>,
        extra_headers: Headers,
    ) -> Result<Response<Body>, TransportError> {
        let mut request = endpoint::request(&self.attempt.call, method, body.into());
        let headers = request.headers_mut();
        headers.extend(extra_headers);
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(Ok(session)) = session.map(|id| id.parse()) {
            headers.insert(SESSION_HEADER, session);
        }
        self.attempt
            .send(request, Timeouts::default())
            .await
            .map_err(|error| self.fail_with_broker_error(error))
    }

    async fn read_message(&self, response: Response<Body>) -> Result<ServerJsonRpcMessage, TransportError> {
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(|error| self.fail_with_broker_error(error))?.to_bytes();
        match answer::text(&head.headers, &body, InvalidBytes::Refuse) {
            Ok(text) => Ok(serde_json::from_str(&text)?),
            Err(why) => Err(self.fail(Report::Failed(answer::undecodable(FailureKind::Transient, &why)))),
        }
    }
}

/// Turns an HTTP error into a JSON-RPC error, if it is the server's reply to `message` within the protocol.
fn as_protocol_error(
    message: &ClientJsonRpcMessage,
    status: StatusCode,
    failure: &Failure,
) -> Option<ServerJsonRpcMessage> {
    let ClientJsonRpcMessage::Request(request) = message else { return None };
    if !REJECTIONS.contains(&status) {
        return None;
    }
    let reply = failure.data.as_ref().and_then(|body| serde_json::from_str(body.text()).ok());
    let error = match reply.and_then(ServerJsonRpcMessage::into_error) {
        Some((error, _)) => error,
        // A server that predates discovery rejects it in any of several ways. `rmcp` then tries the older handshake.
        None if matches!(request.request, ClientRequest::DiscoverRequest(_)) => {
            ErrorData::invalid_request(failure.message.clone(), None)
        }
        None => return None,
    };
    Some(ServerJsonRpcMessage::error(error, Some(request.id.clone())))
}

impl StreamableHttpClient for HttpClient {
    type Error = std::io::Error;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, TransportError> {
        let response = self.send(Method::POST, serde_json::to_vec(&message)?, session, headers).await?;
        let status = response.status();
        if !status.is_success() {
            let failure = endpoint::failure_for_status(response);
            return match as_protocol_error(&message, status, &failure) {
                Some(error) => Ok(StreamableHttpPostResponse::Json(error, None)),
                None => Err(self.fail(Report::Failed(failure))),
            };
        }
        let expects_reply = matches!(message, ClientJsonRpcMessage::Request(_));
        if !expects_reply || status == StatusCode::ACCEPTED {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session =
            response.headers().get(SESSION_HEADER).and_then(|value| value.to_str().ok()).map(String::from);
        if media_type(response.headers()).is_some_and(|media_type| media_type.subtype() == mime::EVENT_STREAM)
        {
            Ok(StreamableHttpPostResponse::Sse(SseStream::new(response.into_body()).boxed(), session))
        } else {
            Ok(StreamableHttpPostResponse::Json(self.read_message(response).await?, session))
        }
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), TransportError> {
        self.send(Method::DELETE, Vec::new(), Some(session), headers).await.map(drop)
    }

    /// This stream would carry the messages that a server sends unasked. A single call needs none of them.
    async fn get_stream(
        &self,
        _uri: Arc<str>,
        _session: Option<Arc<str>>,
        _last_event_id: Option<String>,
        _token: Option<String>,
        _headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, sse_stream::Error>>, TransportError> {
        Err(StreamableHttpError::ServerDoesNotSupportSse)
    }
}
