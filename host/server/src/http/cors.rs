//! Letting pages on listed origins call the API.
//!
//! Loom sets no cookie, so a page gains nothing from this unless it holds a token.

use std::{str::FromStr, time::Duration};

use http::{HeaderValue, Method, Uri, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

/// How long a browser may remember the response to a preflight.
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(600);

/// A web origin, spelt as a browser sends it.
#[derive(Clone, Debug)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || "write one origin, such as https://shop.example, with no path and no `*`".to_owned();
        let text = text.trim().to_ascii_lowercase();
        let url: Uri = text.parse().map_err(|_| invalid())?;
        let scheme = url.scheme_str().ok_or_else(invalid)?;
        let host = url.host().filter(|host| !host.is_empty()).ok_or_else(invalid)?;
        let port = url.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        if text.contains('*') || text.strip_suffix('/').unwrap_or(&text) != format!("{scheme}://{host}{port}")
        {
            return Err(invalid());
        }
        let is_default_port = matches!((scheme, url.port_u16()), ("http", Some(80)) | ("https", Some(443)));
        let port = if is_default_port { "" } else { &port };
        format!("{scheme}://{host}{port}").parse().map(Self).map_err(|_| invalid())
    }
}

/// Returns the layer that answers preflights and adds the headers to every other response. With no origins, there
/// is no layer, and a preflight is refused like any other request without a token.
pub(super) fn layer(origins: &[Origin]) -> Option<CorsLayer> {
    if origins.is_empty() {
        return None;
    }
    let layer = CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().map(|origin| origin.0.clone())))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER, header::WWW_AUTHENTICATE])
        .max_age(PREFLIGHT_LIFETIME);
    Some(layer)
}
