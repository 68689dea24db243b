//! Fetching a provider's endpoints and keys, as OpenID Connect Discovery 1.0 describes.

use std::time::Duration;

use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::timeout;

use super::config::secure_url;
use crate::http_client::{HttpClient, describe_error};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// What a provider publishes.
pub(super) struct Published {
    /// The JSON Web Keys, including any that Loom cannot use.
    pub(super) keys: Vec<Value>,
    /// A provider that issues tokens only to programs has none.
    pub(super) endpoints: Option<Endpoints>,
}

/// Where a browser signs in.
pub(super) struct Endpoints {
    pub(super) authorization: Uri,
    pub(super) token: Uri,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    jwks_uri: String,
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
}

#[derive(Deserialize)]
struct KeyList {
    keys: Vec<Value>,
}

pub(super) async fn fetch(client: &HttpClient, issuer: &str) -> Result<Published, String> {
    let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let metadata: Metadata = get_json(client, secure_url("`issuer`", &url)?).await?;
    if metadata.issuer != issuer {
        return Err(format!(
            "the provider calls itself {:?}; `issuer` must be exactly that",
            metadata.issuer
        ));
    }
    let KeyList { keys } = get_json(client, secure_url("`jwks_uri`", &metadata.jwks_uri)?).await?;
    let mut endpoints = None;
    if let Some(authorization) = &metadata.authorization_endpoint
        && let Some(token) = &metadata.token_endpoint
    {
        endpoints = Some(Endpoints {
            authorization: secure_url("`authorization_endpoint`", authorization)?,
            token: secure_url("`token_endpoint`", token)?,
        });
    }
    Ok(Published { keys, endpoints })
}

/// This follows no redirect, so the keys come only from an address that has been checked.
async fn get_json<T: DeserializeOwned>(client: &HttpClient, url: Uri) -> Result<T, String> {
    let request = Request::get(url.clone())
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, "loom")
        .body(Full::default())
        .expect("the URL and the headers are valid");
    let exchange = async {
        let response = client.request(request).await.map_err(|error| describe_error(&error))?;
        if response.status() != StatusCode::OK {
            return Err(format!("the status is {}", response.status()));
        }
        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES).collect().await;
        let bytes = body.map_err(|error| describe_error(&*error))?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|error| format!("invalid document: {error}"))
    };
    let result = timeout(FETCH_TIMEOUT, exchange).await.unwrap_or_else(|_| Err("it timed out".into()));
    result.map_err(|why| format!("cannot fetch {url}: {why}"))
}
