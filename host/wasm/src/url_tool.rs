//! `url` tools: the input is POSTed, and a 2xx body is the output.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use loom_engine::guest::{Report, ToolCall};
use loom_journal::{Failure, FailureKind, Json, code, excerpt};

/// Well under any server's keep-alive. A request that crosses the server's close goes
/// unanswered, and for a tool that is not idempotent that means calling an operator.
const IDLE: Duration = Duration::from_secs(1);
const MAX_ERROR_BODY: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct UrlTools(OnceLock<Client<HttpsConnector<HttpConnector>, Input>>);

/// The request's body. It is first asked for once there is a connection, before any byte is sent.
struct Input(Option<Arc<ToolCall>>);

impl Body for Input {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.take().map(|call| {
            call.touch();
            Ok(Frame::data(Bytes::copy_from_slice(call.input.text().as_bytes())))
        }))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.as_ref().map_or(0, |call| call.input.text().len() as u64))
    }
}

pub(crate) fn parse(url: &str) -> Result<Uri, String> {
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    match uri.as_ref().and_then(Uri::authority) {
        Some(authority) if authority.as_str().contains('@') => {
            Err("a `url` may not hold a user or password".into())
        }
        Some(authority) if !authority.host().is_empty() => Ok(uri.expect("it has an authority")),
        _ => Err(format!("{url:?} is not a URL; write it like \"https://api.example.com/path\"")),
    }
}

/// A failure that is transient unless something was sent.
fn unanswered(error: &(dyn std::error::Error + 'static)) -> Failure {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    Failure::new(FailureKind::Transient, code::NETWORK, format!("the request got no answer: {cause}"))
}

impl UrlTools {
    pub(crate) async fn post(&self, call: Arc<ToolCall>) -> Result<Report, Failure> {
        let client = self.0.get_or_init(|| {
            let mut tcp = HttpConnector::new();
            tcp.set_nodelay(true);
            tcp.enforce_http(false);
            let tls = HttpsConnectorBuilder::new()
                .with_provider_and_webpki_roots(rustls::crypto::aws_lc_rs::default_provider());
            let tls = tls.expect("the provider has the default protocols").https_or_http().enable_http1();
            let mut client = Client::builder(TokioExecutor::new());
            client.pool_idle_timeout(IDLE).pool_timer(TokioTimer::new()).build(tls.wrap_connector(tcp))
        });
        let uri = parse(call.spec.url.as_deref().unwrap_or_default());
        let request = Request::post(uri.map_err(|why| Failure::permanent(code::INVALID, why))?)
            .header(header::CONTENT_TYPE, "application/json")
            .header("Idempotency-Key", call.idempotency_key.to_string())
            .body(Input(Some(call.clone())))
            .expect("the headers are valid");
        let response = client.request(request).await.map_err(|error| unanswered(&error))?;
        if response.status().is_success() {
            output(&call, response.into_body()).await
        } else {
            Ok(Report::Failed(refusal(response).await))
        }
    }
}

async fn output(call: &ToolCall, mut body: Incoming) -> Result<Report, Failure> {
    let mut bytes = Vec::new();
    loop {
        if let Err(why) =
            call.limits.check_bytes("the step's output", bytes.len() as u64 + body.size_hint().lower())
        {
            return Ok(Report::Unusable(Failure::permanent(code::LIMIT, why)));
        }
        let Some(frame) = body.frame().await else { break };
        bytes.extend_from_slice(
            frame.map_err(|error| unanswered(&error))?.data_ref().map_or(&[], |data| data),
        );
    }
    let parsed = match str::from_utf8(bytes.trim_ascii()) {
        Ok("") => Ok(Json::null()),
        Ok(text) => Json::parse(text).map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    Ok(parsed.map(Report::Output).unwrap_or_else(|error| {
        let body = excerpt(&String::from_utf8_lossy(&bytes));
        let message =
            format!("the server accepted the request, but its answer is not JSON ({error}): {body:?}");
        Report::Unusable(Failure::permanent(code::INVALID, message))
    }))
}

async fn refusal(response: Response<Incoming>) -> Failure {
    let status = response.status();
    let kind = match status {
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            FailureKind::Transient
        }
        // The server, or a gateway before it, broke at an unknown point.
        _ if status.is_server_error() => FailureKind::Unknown,
        _ => FailureKind::Permanent,
    };
    let seconds =
        response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
    let body =
        Limited::new(response.into_body(), MAX_ERROR_BODY).collect().await.unwrap_or_default().to_bytes();
    let body = String::from_utf8_lossy(body.trim_ascii());
    Failure {
        code: format!("http.{}", status.as_u16()),
        message: format!("the server answered {status} {}", excerpt(&body)).trim_end().into(),
        data: Json::parse(&body).ok(),
        kind,
        retry_after_ms: seconds.map(|seconds| seconds.saturating_mul(1000)),
    }
}
