//! The lines of `loom.toml` that would allow a request which the broker has refused.

use loom_manifest::{SecretSpec, ToolSpec, tool_header};

use super::allowlist::Origin;

/// The sentence that ends a refusal.
pub(super) fn allow(tool: &str, lines: &str) -> String {
    format!("To allow it, put this under {}: {lines}", tool_header(tool))
}

/// Adds `origin` to the allowlist, and keeps each secret to the hosts that it has now.
pub(super) fn egress(spec: &ToolSpec, origin: &Origin) -> String {
    let egress = list_with("egress", &spec.access.egress, origin.to_string());
    if spec.access.secrets.iter().all(|secret| secret.hosts().is_some()) {
        return egress;
    }
    format!("{egress}\n{}", secrets(spec, |_| {}))
}

pub(super) fn private_network(spec: &ToolSpec, range: String) -> String {
    list_with("private-networks", &spec.access.private_networks, range)
}

pub(super) fn secret_in_body(spec: &ToolSpec, name: &str) -> String {
    secrets(spec, |secret| secret.body |= secret.name == name)
}

pub(super) fn secret_for_host(spec: &ToolSpec, name: &str, origin: &Origin) -> String {
    secrets(spec, |secret| {
        if secret.name == name {
            secret.hosts.push(origin.to_string());
        }
    })
}

/// `key`, with `more` added to its list.
fn list_with(key: &str, list: &[String], more: String) -> String {
    format!("{key} = {:?}", [list, &[more]].concat())
}

/// One of a tool's `secrets`, with nothing left to a default.
struct Spelt<'a> {
    name: &'a str,
    hosts: Vec<String>,
    body: bool,
}

/// The tool's `secrets`, after `change` has been applied to each.
fn secrets(spec: &ToolSpec, change: impl Fn(&mut Spelt<'_>)) -> String {
    let write = |secret: &SecretSpec| {
        let hosts = secret.hosts().unwrap_or(&spec.access.egress).to_vec();
        let mut spelt = Spelt { name: secret.name(), hosts, body: secret.may_be_in_body() };
        change(&mut spelt);
        let body = if spelt.body { ", body = true" } else { "" };
        format!("{{ name = {:?}, hosts = {:?}{body} }}", spelt.name, spelt.hosts)
    };
    format!("secrets = [{}]", spec.access.secrets.iter().map(write).collect::<Vec<_>>().join(", "))
}
