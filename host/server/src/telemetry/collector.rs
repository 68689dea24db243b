//! The configuration of an OpenTelemetry collector.

use std::env;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

/// The OpenTelemetry collector that spans are sent to.
#[derive(Clone, Debug)]
pub struct Collector {
    pub(super) url: String,
    pub(super) headers: HeaderMap,
    pub(super) service_name: String,
}

impl Collector {
    /// Reads OpenTelemetry's standard environment variables. Returns `None` if they name no endpoint.
    pub fn from_env() -> Result<Option<Self>, String> {
        let url = if let Some(url) = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
            url
        } else if let Some(base) = variable("OTEL_EXPORTER_OTLP_ENDPOINT") {
            format!("{}/v1/traces", base.trim_end_matches('/'))
        } else {
            return Ok(None);
        };
        let headers = variable("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
        let headers: Option<HeaderMap> = headers.split_terminator(',').map(parse_header).collect();
        let headers = headers.ok_or("OTEL_EXPORTER_OTLP_HEADERS is not a list like name=value,name=value")?;
        let service_name = variable("OTEL_SERVICE_NAME").unwrap_or("loom".into());
        Ok(Some(Self { url, headers, service_name }))
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Parses `name=value`, where the value is percent-encoded.
fn parse_header(pair: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = pair.split_once('=')?;
    let value: Vec<u8> = percent_decode_str(value.trim()).collect();
    Some((name.trim().try_into().ok()?, value.try_into().ok()?))
}
