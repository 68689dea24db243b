//! Which hosts each of a tool's secrets may be sent to.

use loom_manifest::{Endpoint, SecretSpec, ToolSpec};

use super::{placeholder::names_in, values::check_name};
use crate::policy::{Allowlist, has_flow_data_as_body};

/// Where one secret may go.
pub(crate) struct Binding<'a> {
    pub(super) name: &'a str,
    pub(super) exposure: Exposure,
    pub(super) may_be_in_body: bool,
}

/// Who gets the value of a secret.
pub(super) enum Exposure {
    /// The tool itself sees the value.
    Plain,
    /// The tool sees a placeholder, and only these origins get the value.
    Hidden { hosts: Allowlist },
}

/// Checks a tool's secrets against its allowlist, and binds each to its hosts. It reads no value.
pub(crate) fn bind<'a>(spec: &'a ToolSpec, allowlist: &Allowlist) -> Result<Vec<Binding<'a>>, String> {
    let mut bindings = Vec::new();
    for name in &spec.access.plain_secrets {
        bindings.push(Binding { name, exposure: Exposure::Plain, may_be_in_body: false });
    }
    for secret in &spec.access.secrets {
        bindings.push(bind_hidden(spec, allowlist, secret)?);
    }
    for (index, Binding { name, .. }) in bindings.iter().enumerate() {
        check_name(name)?;
        if bindings[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(format!("the secret {name} is listed twice"));
        }
    }
    if let Some(endpoint) = spec.kind.endpoint() {
        check_templates(endpoint, &bindings)?;
    }
    Ok(bindings)
}

fn bind_hidden<'a>(
    spec: &ToolSpec,
    allowlist: &Allowlist,
    secret: &'a SecretSpec,
) -> Result<Binding<'a>, String> {
    let name = secret.name();
    let hosts = match secret.hosts() {
        Some(hosts) => Allowlist::parse(hosts)?,
        None if allowlist.is_empty() => {
            return Err(format!(
                "the secret {name} has no host to be sent to; add `egress`, or list the secret in `plain-secrets`"
            ));
        }
        None if allowlist.len() > 1 => {
            return Err(format!(
                "with several hosts, each secret must name its own: {{ name = {name:?}, hosts = [{:?}] }}",
                spec.access.egress[0]
            ));
        }
        None => allowlist.clone(),
    };
    let may_be_in_body = secret.may_be_in_body();
    if may_be_in_body && has_flow_data_as_body(spec) {
        return Err(format!(
            "the secret {name} cannot have `body = true`, as this tool's body is the flow's data; \
             send that request from a tool with a `module`"
        ));
    }
    if hosts.is_empty() || !allowlist.covers(&hosts) {
        return Err(format!("the `hosts` of the secret {name} must be one or more of those in `egress`"));
    }
    Ok(Binding { name, exposure: Exposure::Hidden { hosts }, may_be_in_body })
}

/// Checks each `${NAME}` in a tool's `url` and `headers`.
fn check_templates(endpoint: &Endpoint, bindings: &[Binding<'_>]) -> Result<(), String> {
    let before_query = endpoint.url.split('?').next().unwrap_or_default();
    if before_query.contains("${") {
        return Err("a secret may be in a URL's query or in `headers`, but not in its host or path".into());
    }
    for template in endpoint.headers.values().chain([&endpoint.url]) {
        for name in names_in(template) {
            if !bindings.iter().any(|binding| binding.name == name) {
                return Err(format!("it uses ${{{name}}}, so add {name:?} to its `secrets`"));
            }
        }
    }
    Ok(())
}
