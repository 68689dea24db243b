//! The rules for where a tool may connect: the origins on its allowlist, and the addresses that their names may
//! resolve to.
//!
//! These are pure functions of the tool's settings. Nothing here looks up a name or opens a connection.

mod addresses;
mod allowlist;

pub(crate) use addresses::{AddressRule, embedded_ipv4_or_self};
pub(crate) use allowlist::{Allowlist, Host, Origin};
use http::{HeaderName, header};
use loom_manifest::ToolSpec;

/// The headers that control a connection or a proxy. Only the broker may set them.
pub static CONNECTION_HEADERS: [HeaderName; 8] = [
    header::CONNECTION,
    HeaderName::from_static("keep-alive"),
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    HeaderName::from_static("proxy-connection"),
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("http2-settings"),
];

/// True for `url`, MCP and model tools, which send the step's input as the body. No secret is swapped into such a body.
pub(crate) fn has_flow_data_as_body(spec: &ToolSpec) -> bool {
    spec.kind.endpoint().is_some() || spec.kind.model().is_some()
}
