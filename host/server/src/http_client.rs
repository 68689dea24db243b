//! Outgoing HTTP connections, to a Loom server, an identity provider or a trace collector.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::crypto::aws_lc_rs::default_provider;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An idle connection is closed well before a server would close it, because that could cut off a request.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// Returns a client for `url`. It trusts the system's root certificates, or Mozilla's if those cannot be loaded.
pub(crate) fn for_url(url: &str) -> Result<HttpClient, String> {
    let uri = url.parse::<Uri>().ok();
    let with_system_roots = match uri.as_ref().and_then(Uri::scheme_str) {
        Some("https") => HttpsConnectorBuilder::new().with_provider_and_native_roots(default_provider()).ok(),
        Some("http") => None,
        _ => return Err(format!("{url:?} is not a URL like http://127.0.0.1:7700")),
    };
    let tls = with_system_roots.unwrap_or_else(|| {
        HttpsConnectorBuilder::new()
            .with_provider_and_webpki_roots(default_provider())
            .expect("the default provider supports TLS")
    });
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
    Ok(Client::builder(TokioExecutor::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
}

/// Formats an error, followed by each of its causes.
pub(crate) fn describe_error(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
