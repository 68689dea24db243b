//! Calling operations, in this process or on a server.

use std::{
    collections::BTreeMap,
    future::ready,
    io::Write,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use loom_api::{Api, Caller, Error, ErrorCode, Operation, Result, operations::Show, views::Value};
use loom_engine::notify::Delta;
use loom_journal::{ExecutionId, Json};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::crypto::aws_lc_rs::default_provider;
use serde::Deserialize;
use sse_stream::{Sse, SseStream};
use tokio::sync::broadcast::Receiver;

/// How long a read goes on trying, at a server that has answered before, as it may be restarting.
const RETRIES: u32 = 60;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Http = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// For `url`. It trusts the system's certificates, or else Mozilla's.
pub(crate) fn http_for(url: &str) -> std::result::Result<Http, String> {
    let uri = url.parse::<http::Uri>().ok();
    let roots = match uri.as_ref().and_then(|uri| uri.scheme_str()) {
        Some("https") => HttpsConnectorBuilder::new().with_provider_and_native_roots(default_provider()).ok(),
        Some("http") => None,
        _ => return Err(format!("{url:?} is not a URL like http://127.0.0.1:7700")),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let roots = roots.unwrap_or_else(|| {
        HttpsConnectorBuilder::new()
            .with_provider_and_webpki_roots(default_provider())
            .expect("it supports TLS")
    });
    let mut client = legacy::Client::builder(TokioExecutor::new());
    // Well before a server would close it, which could cut a request off.
    client.pool_idle_timeout(Duration::from_millis(500));
    Ok(client.build(roots.https_or_http().enable_http1().wrap_connector(tcp)))
}

/// An error, with every cause.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let all = std::iter::successors(Some(error), |error| error.source());
    all.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Somewhere to send operations.
pub struct Client(Place);

enum Place {
    Here(Arc<Api>, Caller),
    Remote(Box<Remote>),
}

struct Remote {
    http: Http,
    url: String,
    authorization: HeaderValue,
    has_answered: AtomicBool,
}

impl Client {
    /// This process.
    pub fn local(api: Arc<Api>, caller: Caller) -> Self {
        Self(Place::Here(api, caller))
    }

    /// The server at `url`.
    pub fn remote(url: &str, token: &str) -> std::result::Result<Self, String> {
        let authorization =
            format!("Bearer {}", token.trim()).try_into().map_err(|_| "LOOM_TOKEN is not a token")?;
        let (http, url) = (http_for(url)?, url.trim_end_matches('/').into());
        Ok(Self(Place::Remote(Box::new(Remote { http, url, authorization, has_answered: false.into() }))))
    }

    /// The API, if it is in this process.
    pub fn api(&self) -> Option<&Arc<Api>> {
        if let Place::Here(api, _) = &self.0 { Some(api) } else { None }
    }

    /// Runs an operation.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let remote = match &self.0 {
            Place::Here(api, caller) => return api.call(caller, operation).await,
            Place::Remote(remote) => remote,
        };
        let (target, body) = encode(&operation);
        let mut tries = 0;
        loop {
            let exchange = async {
                let answer = remote.send(O::ROUTE.method, &target, body.clone()).await?;
                Ok::<_, Error>(answer.collect().await.map_err(|error| remote.unreachable(&error))?.to_bytes())
            };
            let may_repeat =
                O::ROUTE.method == Method::GET && remote.has_answered.load(Relaxed) && tries < RETRIES;
            match exchange.await {
                Err(error) if may_repeat && error.code == ErrorCode::Unavailable => tries += 1,
                answer => {
                    return serde_json::from_slice(&answer?).map_err(|error| remote.unreachable(&error));
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// What the tools of an execution's chain say of their progress, from now on.
    pub async fn progress(&self, id: &ExecutionId) -> Result<BoxStream<'static, Delta>> {
        let remote = match &self.0 {
            Place::Here(api, _) => {
                let watch = api.engine.watch(id);
                let next = async |(mut deltas, watch): (Receiver<_>, _)| {
                    Some((deltas.recv().await.ok(), (deltas, watch)))
                };
                return Ok(stream::unfold((watch.deltas(), watch), next).filter_map(ready).boxed());
            }
            Place::Remote(remote) => remote,
        };
        let from = self.call(Show { id: id.to_string(), limit: Some(0), ..Show::default() }).await?.sequence;
        let path =
            format!("/v1/executions/{}/stream?from={from}", utf8_percent_encode(&id.0, NON_ALPHANUMERIC));
        let events = SseStream::new(remote.send(Method::GET, &path, Bytes::new()).await?.into_body());
        let delta = |event: Sse| {
            serde_json::from_str(&event.data.filter(|_| event.event.as_deref() == Some("progress"))?).ok()
        };
        Ok(events
            .take_while(|event| ready(event.is_ok()))
            .filter_map(move |event| ready(event.ok().and_then(delta)))
            .boxed())
    }

    /// Writes a backup, of the keys or of all else, to the empty file `path`.
    pub async fn backup(&self, path: &Path, of_keys: bool) -> Result<()> {
        let remote = match &self.0 {
            Place::Here(api, _) => return api.backup(path, of_keys).await,
            Place::Remote(remote) => remote,
        };
        let unwritten =
            |error| ErrorCode::Unavailable.with(format!("cannot write {}: {error}", path.display()));
        let mut answer = remote
            .send(Method::GET, if of_keys { "/v1/backup/keys" } else { "/v1/backup" }, Bytes::new())
            .await?;
        let mut file = std::fs::File::options().write(true).open(path).map_err(unwritten)?;
        while let Some(frame) =
            answer.frame().await.transpose().map_err(|error| remote.unreachable(&error))?
        {
            file.write_all(&frame.into_data().unwrap_or_default()).map_err(unwritten)?;
        }
        file.sync_all().map_err(unwritten)
    }
}

/// The path and query of a request, and its body.
fn encode<O: Operation>(operation: &O) -> (String, Bytes) {
    let mut fields: BTreeMap<String, Value> =
        serde_json::from_str(Json::of(operation).text()).expect("it is a struct");
    let plain = |value: &Value| serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
    let part = |part: &str| match part
        .strip_prefix('{')
        .and_then(|name| fields.remove(name.trim_end_matches('}')))
    {
        Some(value) => utf8_percent_encode(&plain(&value), NON_ALPHANUMERIC).to_string(),
        None => part.into(),
    };
    let path = O::ROUTE.path.split('/').map(part).collect::<Vec<_>>().join("/");
    if O::ROUTE.method == Method::GET {
        let pairs: Vec<(_, String)> = fields.iter().map(|(name, value)| (name, plain(value))).collect();
        (format!("{path}?{}", serde_urlencoded::to_string(pairs).expect("they are text")), Bytes::new())
    } else {
        (path, serde_json::to_vec(&fields).expect("they are JSON").into())
    }
}

impl Remote {
    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        ErrorCode::Unavailable.with(format!(
            "no usable answer from the server at {}: {}",
            self.url,
            causes(error)
        ))
    }

    async fn send(&self, method: Method, target: &str, body: Bytes) -> Result<Response<Incoming>> {
        #[derive(Deserialize)]
        struct Refusal {
            error: Error,
        }

        let request = Request::builder().method(method).uri(format!("{}{target}", self.url));
        let request = request
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json");
        let request = request.body(Full::new(body)).map_err(|error| ErrorCode::Invalid.with(error))?;
        let answer = self.http.request(request).await.map_err(|error| self.unreachable(&error))?;
        let status = answer.status();
        if status.is_success() {
            self.has_answered.store(true, Relaxed);
            return Ok(answer);
        }
        let body = answer.collect().await.map_err(|error| self.unreachable(&error))?.to_bytes();
        // Otherwise it is a proxy's.
        let foreign =
            |_| ErrorCode::Unavailable.with(format!("the server at {} answered {status}", self.url));
        Err(serde_json::from_slice::<Refusal>(&body).map_or_else(foreign, |refusal| refusal.error))
    }
}
