//! JSON-RPC 2.0, which offers four operations under other names.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    response::IntoResponse,
};
use http::StatusCode;
use loom_api::{
    Caller, Error, ErrorCode, Operation,
    operations::{Cancel, Resume, Show, Start},
    views::Value,
};
use loom_journal::{Json, present};
use serde::{Deserialize, Serialize};

use super::{
    error::HttpResult,
    json::{json_response, parse_json, to_json},
    server::Server,
};

const MAX_BATCH_CALLS: usize = 100;
/// Once the results of a batch exceed this size, its remaining calls are refused. Its notifications still run.
const MAX_BATCH_BYTES: usize = 4 << 20;

// The error codes of the JSON-RPC specification.
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const SERVER_ERROR: i32 = -32000;

#[derive(Deserialize)]
struct RpcRequest {
    jsonrpc: String,
    method: String,
    params: Option<Value>,
    /// A notification has no id, and gets no response.
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
}

#[derive(Serialize)]
struct RpcResponse {
    jsonrpc: &'static str,
    id: Option<Value>,
    #[serde(flatten)]
    outcome: RpcOutcome,
}

impl RpcResponse {
    fn new(id: Option<Value>, outcome: RpcOutcome) -> Self {
        Self { jsonrpc: "2.0", id, outcome }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum RpcOutcome {
    Result(Value),
    Error {
        code: i32,
        message: String,
        /// The API's own error code.
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<ErrorCode>,
    },
}

impl RpcOutcome {
    fn protocol_error(code: i32, message: impl ToString) -> Self {
        Self::Error { code, message: message.to_string(), data: None }
    }
}

impl From<Error> for RpcOutcome {
    fn from(error: Error) -> Self {
        let code = if error.code == ErrorCode::Invalid { INVALID_PARAMS } else { SERVER_ERROR };
        Self::Error { code, message: error.message, data: Some(error.code) }
    }
}

pub(super) async fn handle(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    let limit = server.body_limit(&caller, false);
    let body = server.capacity.read_body(caller.tenant(), request.into_body(), limit).await?;
    let refuse = |code, message: String| {
        Ok(json_response(to_json(&RpcResponse::new(None, RpcOutcome::protocol_error(code, message)))))
    };
    let json: Value = match parse_json("the body", &body) {
        Ok(json) => json,
        Err(error) => return refuse(PARSE_ERROR, error.message),
    };
    let response = if let Ok(batch) = serde_json::from_str::<Vec<Value>>(json.get()) {
        if batch.is_empty() || batch.len() > MAX_BATCH_CALLS {
            return refuse(INVALID_REQUEST, format!("a batch must have 1 to {MAX_BATCH_CALLS} calls"));
        }
        let responses = run_batch(&server, &caller, &batch).await;
        (!responses.is_empty()).then(|| to_json(&responses))
    } else {
        run_call(&server, &caller, &json, false).await.as_ref().map(to_json)
    };
    match response {
        Some(bytes) => Ok(json_response(server.capacity.count_response_after_write(&caller, bytes)?)),
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

async fn run_batch(server: &Server, caller: &Caller, batch: &[Value]) -> Vec<RpcResponse> {
    let mut responses = Vec::new();
    let mut result_bytes = 0;
    for call in batch {
        let Some(response) = run_call(server, caller, call, result_bytes > MAX_BATCH_BYTES).await else {
            continue;
        };
        if let RpcOutcome::Result(result) = &response.outcome {
            result_bytes += result.get().len();
        }
        responses.push(response);
    }
    responses
}

/// Returns `None` if the call is a notification.
async fn run_call(
    server: &Server,
    caller: &Caller,
    call: &Value,
    is_batch_full: bool,
) -> Option<RpcResponse> {
    let request = match serde_json::from_str::<RpcRequest>(call.get()) {
        Ok(request) if request.jsonrpc == "2.0" => request,
        _ => {
            let message = "a call must have \"jsonrpc\": \"2.0\" and a `method`";
            return Some(RpcResponse::new(None, RpcOutcome::protocol_error(INVALID_REQUEST, message)));
        }
    };
    if is_batch_full && request.id.is_some() {
        let message = format!(
            "this call was not run, because the batch has over {MAX_BATCH_BYTES} bytes of results; send it again"
        );
        return Some(RpcResponse::new(request.id, ErrorCode::TooLarge.with(message).into()));
    }
    let params = request.params.as_deref().map_or("{}", |params| params.get());
    let outcome = match request.method.as_str() {
        "execution.start" => run_operation::<Start>(server, caller, params).await,
        "execution.resume" => run_operation::<Resume>(server, caller, params).await,
        "execution.getState" => run_operation::<Show>(server, caller, params).await,
        "execution.cancel" => run_operation::<Cancel>(server, caller, params).await,
        _ => RpcOutcome::protocol_error(
            METHOD_NOT_FOUND,
            "unknown method; the methods are execution.start, .resume, .getState and .cancel",
        ),
    };
    request.id.map(|id| RpcResponse::new(Some(id), outcome))
}

async fn run_operation<O: Operation>(server: &Server, caller: &Caller, params: &str) -> RpcOutcome {
    let operation: O = match parse_json("`params`", params.as_bytes()) {
        Ok(operation) => operation,
        Err(error) => return error.into(),
    };
    match server.call(caller, operation).await {
        Ok(output) => RpcOutcome::Result(Json::of(&output).raw()),
        Err(error) => error.into(),
    }
}
