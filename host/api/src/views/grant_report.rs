//! The report of `loom check`: what a release grants, and where a grant does not match its component's imports.

use loom_engine::{Runtime, commands::Release};
use loom_manifest::{SecretSpec, ToolSpec};

use super::json::responses;

responses! {
    /// What each flow may call, and what each tool may access.
    #[schemars(rename = "Reach")]
    GrantReport {
        /// The grants of each flow.
        flows: Vec<FlowGrants>,
        /// The grants of each tool.
        tools: Vec<ToolGrants>,
        /// Grants that do not match a component's imports, and anything that a tool needs and this host lacks.
        warnings: Vec<String>
    }

    /// What a flow may call. A flow has no access to the outside except through these.
    #[schemars(rename = "FlowReach")]
    FlowGrants {
        /// The flow's name.
        name: String,
        /// The tools that the flow may call. The list is empty for a module that was deployed without a
        /// manifest. Such a flow may call its module's own tools, which have no grants.
        tools: Vec<String>,
        /// The other flows that this flow may spawn. Each of them runs with its own grants.
        children: Vec<String>,
        /// The connections and statements that the flow may use through `loom.sql`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sql: Vec<String>;
        /// The flow's project. A flow that was deployed without a manifest has none.
        project: String
    }

    /// What a tool may access.
    #[schemars(rename = "ToolReach")]
    ToolGrants {
        /// The tool's name.
        name: String,
        /// The tool's project.
        project: String,
        /// True if running the tool can have effects outside Loom.
        effects: bool,
        /// One line of text for each thing that the tool may access.
        reaches: Vec<String>
    }
}

impl GrantReport {
    pub(crate) async fn of(release: &Release, runtime: &Runtime) -> Self {
        let flows: Vec<_> = release.flows().map(|name| FlowGrants::of(release, name)).collect();
        let mut tools = Vec::new();
        let mut warnings = Vec::from_iter(release.damage_report());
        for (project, name, spec) in release.tools() {
            let mut problems = Vec::new();
            if let Some(path) = spec.kind.module()
                && let Some(imports) = release.imports(path)
            {
                problems.extend(misfits(spec, &imports).into_iter().map(String::from));
            }
            problems.extend(runtime.missing_for(spec).await);
            let is_used = flows.iter().any(|flow| flow.lists_tool(project, name))
                || release.webhooks().values().any(|webhook| webhook.tool == name);
            if !is_used {
                problems.push("no flow lists it".into());
            }
            for problem in problems {
                warnings.push(format!("{}: {problem}", loom_manifest::tool_header(name)));
            }
            tools.push(ToolGrants {
                name: name.into(),
                project: project.into(),
                effects: spec.has_effects(),
                reaches: reaches(spec),
            });
        }
        Self { flows, tools, warnings }
    }
}

impl FlowGrants {
    fn of(release: &Release, name: &str) -> Self {
        let spec = release.flow_spec(name);
        let mut children = spec.map(|spec| spec.children.clone()).unwrap_or_default();
        // A flow may spawn the other flows of its component without listing them. They run with their own tools.
        children.extend(release.siblings(name).map(String::from));
        children.sort();
        children.dedup();
        Self {
            name: name.into(),
            tools: spec.map(|spec| spec.tools.clone()).unwrap_or_default(),
            children,
            sql: spec.map(|spec| spec.sql.clone()).unwrap_or_default(),
            project: release.project_of(name).map(String::from),
        }
    }

    fn lists_tool(&self, project: &str, tool: &str) -> bool {
        self.project.as_deref() == Some(project) && self.tools.iter().any(|listed| listed == tool)
    }
}

/// Returns a warning for each mismatch between a tool's grants and its component's imports.
fn misfits(spec: &ToolSpec, imports: &[String]) -> Vec<&'static str> {
    let imports = |start: &str| imports.iter().any(|name| name.starts_with(start));
    let has_http = imports("wasi:http/outgoing-handler");
    let has_secrets = !spec.access.secrets.is_empty() || !spec.access.plain_secrets.is_empty();
    let checks = [
        (
            !spec.access.egress.is_empty() && !has_http,
            "it has `egress`, but its component does not import wasi:http",
        ),
        (
            spec.access.egress.is_empty() && has_http,
            "its component imports wasi:http, but it has no `egress`, so any request is refused",
        ),
        (
            !spec.access.dirs.is_empty() && !imports("wasi:filesystem/"),
            "it has `dirs`, but its component does not import wasi:filesystem",
        ),
        (
            has_secrets && !imports("wasi:cli/environment"),
            "it has secrets, but its component does not read its environment",
        ),
        (
            imports("wasi:sockets/tcp-create") || imports("wasi:sockets/udp-create"),
            "its component imports sockets, which are always refused",
        ),
    ];
    checks.into_iter().filter_map(|(is_amiss, warning)| is_amiss.then_some(warning)).collect()
}

/// Returns one line for each thing that a tool may access.
fn reaches(spec: &ToolSpec) -> Vec<String> {
    let secret = |secret: &SecretSpec| {
        let name = secret.name();
        let in_bodies = if secret.may_be_in_body() { ", in bodies too" } else { "" };
        match secret.hosts() {
            None => format!("secret {name}, sent there unseen{in_bodies}"),
            Some(hosts) => format!("secret {name}, sent unseen to {}{in_bodies}", hosts.join(", ")),
        }
    };
    let folders = spec.access.dirs.iter().map(|it| {
        format!("folder {} ({})", it.host.display(), if it.writable { "writable" } else { "read-only" })
    });
    spec.kind
        .describe_reach(&spec.export)
        .into_iter()
        .chain(spec.access.egress.iter().map(|entry| format!("egress {entry}")))
        .chain(spec.access.private_networks.iter().map(|range| format!("private network {range}")))
        .chain(spec.access.proxy.iter().map(|proxy| format!("through the proxy {proxy}")))
        .chain(spec.access.ca.iter().map(|path| format!("trusting the CA {}", path.display())))
        .chain(spec.access.client_cert.iter().map(|path| format!("client certificate {}", path.display())))
        .chain(spec.access.secrets.iter().map(secret))
        .chain(spec.access.plain_secrets.iter().map(|name| format!("secret {name}, in the clear")))
        .chain(folders)
        .collect()
}
