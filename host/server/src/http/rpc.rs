//! JSON-RPC 2.0: four operations under other names.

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
    Server,
    guard::{HttpResult, json_response, to_json},
    routes::parse,
};

const MAX_BATCH: usize = 100;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Call {
    jsonrpc: String,
    method: String,
    params: Option<Value>,
    /// A notification has none.
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
}

#[derive(Serialize)]
struct Reply {
    jsonrpc: &'static str,
    id: Option<Value>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Result(Value),
    Error {
        code: i32,
        message: String,
        /// The API's own code.
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<ErrorCode>,
    },
}

impl Outcome {
    fn fault(code: i32, message: impl ToString) -> Self {
        Self::Error { code, message: message.to_string(), data: None }
    }

    fn reply(self, id: Option<Value>) -> Reply {
        Reply { jsonrpc: "2.0", id, outcome: self }
    }
}

pub(super) async fn call(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> HttpResult {
    let limit = server.body_limit(&caller, false);
    let body = server.read_body(caller.grant.tenant.as_deref(), request.into_body(), limit).await?;
    let refused = |code, why: String| Ok(json_response(to_json(&Outcome::fault(code, why).reply(None))));
    let whole: Value = match parse("the body", &body) {
        Ok(whole) => whole,
        Err(error) => return refused(-32700, error.message),
    };
    let answer = match serde_json::from_str::<Vec<Value>>(whole.get()) {
        Err(_) => answer(&server, &caller, &whole, false).await.as_ref().map(to_json),
        Ok(batch) if batch.is_empty() || batch.len() > MAX_BATCH => {
            return refused(-32600, format!("a batch has 1 to {MAX_BATCH} calls"));
        }
        Ok(batch) => {
            let (mut replies, mut bytes) = (Vec::new(), 0);
            for call in &batch {
                let reply = answer(&server, &caller, call, bytes > BATCH_BYTES).await;
                if let Some(Reply { outcome: Outcome::Result(result), .. }) = &reply {
                    bytes += result.get().len();
                }
                replies.extend(reply);
            }
            (!replies.is_empty()).then(|| to_json(&replies))
        }
    };
    let answer = answer.map(|bytes| server.counted_afterwards(&caller, bytes)).transpose()?;
    Ok(answer.map_or(StatusCode::NO_CONTENT.into_response(), json_response))
}

async fn answer(server: &Server, caller: &Caller, call: &Value, is_full: bool) -> Option<Reply> {
    let Some(call) = serde_json::from_str::<Call>(call.get()).ok().filter(|call| call.jsonrpc == "2.0")
    else {
        return Some(Outcome::fault(-32600, "a call has \"jsonrpc\": \"2.0\" and a `method`").reply(None));
    };
    let params = call.params.as_deref().map_or("{}", |params| params.get());
    let outcome = match &*call.method {
        _ if is_full && call.id.is_some() => Outcome::Error {
            code: -32000,
            message: format!(
                "it was not done, as the batch has over {BATCH_BYTES} bytes of results; send it again"
            ),
            data: Some(ErrorCode::TooLarge),
        },
        "execution.start" => run::<Start>(server, caller, params).await,
        "execution.resume" => run::<Resume>(server, caller, params).await,
        "execution.getState" => run::<Show>(server, caller, params).await,
        "execution.cancel" => run::<Cancel>(server, caller, params).await,
        _ => Outcome::fault(-32601, "the methods are execution.start, .resume, .getState and .cancel"),
    };
    call.id.map(|id| outcome.reply(Some(id)))
}

async fn run<O: Operation>(server: &Server, caller: &Caller, params: &str) -> Outcome {
    match async { server.call::<O>(caller, parse("`params`", params.as_bytes())?).await }.await {
        Ok(output) => Outcome::Result(Json::of(&output).raw()),
        Err(Error { code, message }) => Outcome::Error {
            code: if code == ErrorCode::Invalid { -32602 } else { -32000 },
            message,
            data: Some(code),
        },
    }
}
