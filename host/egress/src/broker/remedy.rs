//! The advice that ends a denial: the lines of `loom.toml` that would allow the request.

use ipnet::IpNet;
use loom_engine::attempt::ToolCall;
use loom_manifest::{ToolSpec, tool_header};

use crate::policy::Origin;

/// Adds `origin` to the allowlist. Each secret stays bound to the hosts that it has already.
pub(super) fn add_origin(call: &ToolCall, origin: &Origin) -> String {
    let access = &call.spec.access;
    let mut lines = list_line("egress", &access.egress, origin.to_string());
    if access.secrets.iter().any(|secret| secret.hosts().is_none()) {
        lines = format!("{lines}\n{}", secrets_line(&call.spec, |_| {}));
    }
    advice(call, &lines)
}

pub(super) fn add_private_network(call: &ToolCall, range: IpNet) -> String {
    advice(call, &list_line("private-networks", &call.spec.access.private_networks, range.to_string()))
}

pub(super) fn allow_secret_in_body(call: &ToolCall, name: &str) -> String {
    advice(call, &secrets_line(&call.spec, |secret| secret.body |= secret.name == name))
}

pub(super) fn bind_secret_to(call: &ToolCall, name: &str, origin: &Origin) -> String {
    let add_host = |secret: &mut ExplicitSecret<'_>| {
        if secret.name == name {
            secret.hosts.push(origin.to_string());
        }
    };
    advice(call, &secrets_line(&call.spec, add_host))
}

fn advice(call: &ToolCall, lines: &str) -> String {
    format!("To allow it, put this under {}: {lines}", tool_header(&call.tool))
}

/// The line that sets `key` to `list` with one more item.
fn list_line(key: &str, list: &[String], item: String) -> String {
    format!("{key} = {:?}", [list, &[item]].concat())
}

/// An entry of a tool's `secrets`, with its defaults filled in.
struct ExplicitSecret<'a> {
    name: &'a str,
    hosts: Vec<String>,
    body: bool,
}

/// The line that sets the tool's `secrets`, after `change` has been applied to each entry.
fn secrets_line(spec: &ToolSpec, change: impl Fn(&mut ExplicitSecret<'_>)) -> String {
    let mut entries = Vec::new();
    for secret in &spec.access.secrets {
        let hosts = secret.hosts().unwrap_or(&spec.access.egress).to_vec();
        let mut explicit = ExplicitSecret { name: secret.name(), hosts, body: secret.may_be_in_body() };
        change(&mut explicit);
        let body = if explicit.body { ", body = true" } else { "" };
        entries.push(format!("{{ name = {:?}, hosts = {:?}{body} }}", explicit.name, explicit.hosts));
    }
    format!("secrets = [{}]", entries.join(", "))
}
