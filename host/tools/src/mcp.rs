//! The tools of MCP servers, through the broker. An attempt is a session of its own, so nothing is
//! kept between steps, and no request is ever sent again but as another attempt.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use loom_egress::{
    Body, Broker, Error, GrantedCall, Timeouts,
    answer::{self, InvalidBytes},
};
use loom_engine::{
    attempt::{Report, Runner},
    tools::{Provider, ToolProvider},
};
use loom_journal::{Failure, FailureKind, Json, code, excerpt};
use loom_manifest::{ToolKind, ToolSpec};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ClientJsonRpcMessage,
        ClientRequest, Implementation, ProtocolVersion, ServerJsonRpcMessage, Tool,
    },
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::streamable_http_client::{
        StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
        StreamableHttpError, StreamableHttpPostResponse,
    },
};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use crate::endpoint;

const SESSION: &str = "mcp-session-id";
const FAILED: &str = "mcp.error";

type Sent<T> = Result<T, StreamableHttpError<std::io::Error>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Default)]
pub(crate) struct McpTool {
    broker: Broker,
}

impl Provider for McpTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::McpCall(_) | ToolKind::McpList(..))
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        endpoint::check(spec)
    }
}

#[async_trait]
impl ToolProvider for McpTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let grant = self.broker.grant(spec)?;
        Ok(Box::new(|call| Box::pin(run(GrantedCall::new(call, grant)))))
    }
}

#[derive(Clone)]
struct Wire {
    attempt: GrantedCall,
    /// What first went wrong with a request, which the SDK would flatten into text.
    fault: Arc<Mutex<Option<Report>>>,
}

impl Wire {
    fn fail(&self, report: Report) -> StreamableHttpError<std::io::Error> {
        self.fault.lock().get_or_insert(report);
        StreamableHttpError::UnexpectedEndOfStream
    }

    fn unanswered(&self, error: Error) -> StreamableHttpError<std::io::Error> {
        // The broker has refused to send the call, so the server has had only the greeting.
        if matches!(error, Error::RequestBodySize(_)) {
            self.attempt.call.forget_handshake();
        }
        self.fail(match endpoint::report_error(&self.attempt, &error) {
            // The broker knows whether the request left, and the attempt has been touched just in case.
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
        more: Headers,
    ) -> Sent<Response<Body>> {
        let mut request = endpoint::request(&self.attempt.call, method, body.into());
        let headers = request.headers_mut();
        headers.extend(more);
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.extend(session.and_then(|id| Some((HeaderName::from_static(SESSION), id.parse().ok()?))));
        self.attempt.send(request, Timeouts::default()).await.map_err(|error| self.unanswered(error))
    }

    fn report(&self, what: &str, error: impl std::fmt::Display) -> Report {
        let message = self.attempt.secrets().scrub(format!("{what}: {error}"));
        let unexplained =
            || Report::Failed(Failure::new(FailureKind::Transient, "mcp.protocol", excerpt(&message)));
        self.fault.lock().take().unwrap_or_else(unexplained)
    }
}

impl StreamableHttpClient for Wire {
    type Error = std::io::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Sent<StreamableHttpPostResponse> {
        let response = self.send(Method::POST, serde_json::to_vec(&message)?, session, headers).await?;
        let status = response.status();
        let session = response.headers().get(SESSION).and_then(|value| value.to_str().ok()).map(String::from);
        let media_type = loom_egress::body::media_type(response.headers());
        let asked = if let ClientJsonRpcMessage::Request(request) = &message { Some(request) } else { None };
        if !status.is_success() {
            let failure = endpoint::failure_for_status(response);
            let error = failure.data.as_ref().and_then(|body| {
                serde_json::from_str::<ServerJsonRpcMessage>(body.text()).ok()?.into_error()
            });
            // A server from before discovery refuses it in any of several ways, and is then greeted the old way.
            let is_discovery =
                asked.is_some_and(|it| matches!(it.request, ClientRequest::DiscoverRequest(_)));
            let is_answer = [
                StatusCode::BAD_REQUEST,
                StatusCode::NOT_FOUND,
                StatusCode::METHOD_NOT_ALLOWED,
                StatusCode::UNPROCESSABLE_ENTITY,
            ];
            let Some(asked) =
                asked.filter(|_| is_answer.contains(&status) && (is_discovery || error.is_some()))
            else {
                return Err(self.fail(Report::Failed(failure)));
            };
            let error =
                error.map_or_else(|| ErrorData::invalid_request(failure.message, None), |(error, _)| error);
            Ok(StreamableHttpPostResponse::Json(
                ServerJsonRpcMessage::error(error, Some(asked.id.clone())),
                None,
            ))
        } else if asked.is_none() || status == StatusCode::ACCEPTED {
            Ok(StreamableHttpPostResponse::Accepted)
        } else if media_type.is_some_and(|it| it.subtype() == mime::EVENT_STREAM) {
            Ok(StreamableHttpPostResponse::Sse(SseStream::new(response.into_body()).boxed(), session))
        } else {
            let (head, body) = response.into_parts();
            let body = body.collect().await.map_err(|error| self.unanswered(error))?.to_bytes();
            let text = answer::text(&head.headers, &body, InvalidBytes::Refuse).map_err(|why| {
                self.fail(Report::Failed(answer::undecodable(FailureKind::Transient, &why)))
            })?;
            Ok(StreamableHttpPostResponse::Json(serde_json::from_str(&text)?, session))
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Sent<()> {
        self.send(Method::DELETE, Vec::new(), Some(session), headers).await.map(drop)
    }

    /// Nothing that a server might say unasked is of use to one call.
    async fn get_stream(
        &self,
        _: Arc<str>,
        _: Option<Arc<str>>,
        _: Option<String>,
        _: Option<String>,
        _: Headers,
    ) -> Sent<BoxStream<'static, Result<Sse, sse_stream::Error>>> {
        Err(StreamableHttpError::ServerDoesNotSupportSse)
    }
}

async fn run(attempt: GrantedCall) -> Report {
    if let Err(failure) = attempt.check_input() {
        return Report::Interrupted(failure);
    }
    let (call, wire) = (attempt.call.clone(), Wire { attempt, fault: Arc::default() });
    let Ok(arguments) = serde_json::from_str::<Option<_>>(call.input.text()) else {
        return Report::Interrupted(Failure::permanent(
            code::INVALID,
            "the input of an MCP tool is an object",
        ));
    };
    let config = StreamableHttpClientTransportConfig::with_uri("").reinit_on_expired_session(false);
    let lifecycle =
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
    let client = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("loom", env!("CARGO_PKG_VERSION")),
    );
    let greeted = client
        .serve_with_lifecycle(StreamableHttpClientTransport::with_client(wire.clone(), config), lifecycle)
        .await;
    call.forget_handshake();
    let session = match greeted {
        Ok(session) => session,
        Err(error) => return wire.report("the server does not answer as an MCP server", error),
    };
    wire.fault.lock().take();
    // The SDK sends from a task of its own, which may outlast this one by a moment.
    call.note_sending();
    let result = match &call.spec.kind {
        ToolKind::McpList(_, listed) => {
            session.list_all_tools().await.map(|tools| listing(&call.tool, listed.iter(), &tools))
        }
        _ => {
            let request = CallToolRequestParams::new(call.spec.export.clone());
            session.call_tool(request.with_arguments(arguments.unwrap_or_default())).await.map(outcome)
        }
    };
    match result {
        Ok(report) => report,
        Err(ServiceError::McpError(error)) => {
            let data = Some(Json::of(&json!({"code": error.code.0})));
            Report::Failed(Failure { data, ..Failure::permanent(FAILED, error.message) })
        }
        Err(error) => wire.report("the server gave no result", error),
    }
}

/// Its structured content, or else its text, or else all of its content.
fn outcome(result: CallToolResult) -> Report {
    let texts = result.content.iter().map(|block| Some(&*block.as_text()?.text)).collect::<Option<Vec<_>>>();
    match (result.is_error, result.structured_content, texts.map(|texts| texts.join("\n"))) {
        (Some(true), data, text) => {
            let failure = Failure::permanent(FAILED, text.unwrap_or("the tool has failed".into()));
            Report::Failed(Failure { data: data.as_ref().map(Json::of), ..failure })
        }
        (_, Some(value), _) => Report::Output(Json::of(&value)),
        (_, None, Some(text)) => Report::Output(Json::of(&text)),
        (_, None, None) => Report::Output(Json::of(&result.content)),
    }
}

/// Those of a server's `tools` that its entry has `listed`, by their names in Loom.
fn listing<'a>(entry: &str, listed: impl Iterator<Item = &'a String>, tools: &[Tool]) -> Report {
    let describe = |tool: &Tool| json!({"name": format!("{entry}.{}", tool.name), "description": tool.description, "inputSchema": tool.input_schema});
    let known = listed.filter_map(|name| tools.iter().find(|tool| tool.name == **name));
    Report::Output(Json::of(&Value::from_iter(known.map(describe))))
}
