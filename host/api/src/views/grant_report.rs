//! `loom check`: a release's grants, set against what its components import.

use loom_engine::{Runtime, commands::Release};
use loom_manifest::{SecretSpec, ToolSpec};

use super::value::answers;

impl Reach {
    pub(crate) async fn of(release: &Release, runtime: &Runtime) -> Self {
        let mut reach =
            Self { flows: Vec::new(), tools: Vec::new(), warnings: Vec::from_iter(release.trouble()) };
        for name in release.flows() {
            let (tools, mut children) =
                release.flow_spec(name).map(|it| (it.tools.clone(), it.children.clone())).unwrap_or_default();
            // These need no listing, and run with their own tools.
            children.extend(release.siblings(name).map(String::from));
            children.sort();
            children.dedup();
            let sql = release.flow_spec(name).map(|spec| spec.sql.clone()).unwrap_or_default();
            let project = release.project_of(name).map(String::from);
            reach.flows.push(FlowReach { name: name.into(), tools, children, sql, project });
        }
        for (project, name, spec) in release.tools() {
            let mut callers = reach.flows.iter().filter(|flow| flow.project.as_deref() == Some(project));
            let is_called = callers.any(|flow| flow.tools.iter().any(|tool| tool == name))
                || release.webhooks().values().any(|webhook| webhook.tool == name);
            let missing = runtime.missing_for(spec).await;
            let imports = spec.kind.module().and_then(|path| Some(misfits(spec, &release.imports(path)?)));
            let warnings = imports.into_iter().flatten().map(String::from).chain(missing);
            let warnings = warnings.chain((!is_called).then(|| "no flow lists it".into()));
            reach
                .warnings
                .extend(warnings.map(|warning| format!("{}: {warning}", loom_manifest::tool_header(name))));
            reach.tools.push(ToolReach {
                name: name.into(),
                project: project.into(),
                effects: spec.has_effects(),
                reaches: reaches(spec),
            });
        }
        reach
    }
}

fn misfits(spec: &ToolSpec, imports: &[String]) -> Vec<&'static str> {
    let imports = |start: &str| imports.iter().any(|name| name.starts_with(start));
    let (has_http, has_secrets) = (
        imports("wasi:http/outgoing-handler"),
        spec.access.secrets.len() + spec.access.plain_secrets.len() > 0,
    );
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
        .reaches(&spec.export)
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

answers! {
    /// Who may reach what.
    Reach {
        /// Each flow's authority.
        flows: Vec<FlowReach>,
        /// Each tool's.
        tools: Vec<ToolReach>,
        /// Grants that do not fit the components, and what this host lacks.
        warnings: Vec<String>
    }

    /// What a flow may call. It reaches nothing itself.
    FlowReach {
        /// The flow.
        name: String,
        /// Its tools. Empty for a bare file, which may call its own with no grants.
        tools: Vec<String>,
        /// The other flows that it may spawn, each under its own entry.
        children: Vec<String>,
        /// The connections and statements that it may run through `loom.sql`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sql: Vec<String>;
        /// Its project. The flow of a bare file has none.
        project: String
    }

    /// What a tool may touch.
    ToolReach {
        /// The tool.
        name: String,
        /// Its project.
        project: String,
        /// Whether the world can see it run.
        effects: bool,
        /// One line for each thing.
        reaches: Vec<String>
    }
}
