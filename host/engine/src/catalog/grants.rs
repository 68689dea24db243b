//! What an execution may call and spawn. It finds all of that in its own project.

use std::sync::Arc;

use loom_journal::{
    Failure, Fingerprint, State, code,
    payload::{Membership, Start},
};
use loom_manifest::{
    AGENT, Connections, FlowSpec, MENU, SQL, ToolKind, ToolSpec, Upgrade, add_granted_statements, suggest,
};

use super::{Catalog, Flow, Project, Tool};
use crate::guest::{Allowance, LoadedModule, Role};

fn denied(message: String) -> Failure {
    Failure::permanent(code::DENIED, message)
}

impl Project {
    /// The name of the entry that declared `tool`, if that is not the tool's own entry.
    fn declared_by<'a>(&self, tool: &'a str) -> Option<&'a str> {
        self.tool(tool)?.spec.declared_by(tool)
    }

    /// The tool `name` and the `sql` that goes with it, if the entry of the execution lists it or did.
    fn listed_tool(&self, start: &Start, name: &str) -> Option<(&Tool, &[String])> {
        let Some(tool) = self.entries.tools.get(name) else {
            let kept = self.removed.tools.get(name)?;
            return Some((&kept.entry, kept.granted_to(start)?));
        };
        let spec = self.flow(start.entry.as_deref()?)?.spec()?;
        spec.tools.iter().any(|listed| listed == name).then_some((tool, &spec.sql))
    }

    /// The tool `name`, if the execution may call it. `loom.sql` comes with only what the execution may run.
    fn granted_tool(&self, start: &Start, name: &str) -> Option<Tool> {
        let listed = self.listed_tool(start, name);
        if name != SQL {
            return listed.map(|(tool, _)| tool.clone());
        }
        let current = listed.and_then(|(tool, sql)| Some((tool.spec.kind.connections()?, sql)));
        let removed = self.removed.statements.iter().rev();
        let removed = removed.filter_map(|kept| Some((&kept.entry, kept.granted_to(start)?)));
        let mut connections = Connections::new();
        for (declared, sql) in current.into_iter().chain(removed) {
            add_granted_statements(&mut connections, declared, sql);
        }
        let tool = self.tool(name).filter(|_| !connections.is_empty())?;
        let spec = ToolSpec { kind: ToolKind::Sql(connections), ..ToolSpec::clone(&tool.spec) };
        Some(Tool { spec: Arc::new(spec), ..tool.clone() })
    }
}

impl Catalog {
    /// The flow whose entry governs an execution, as it is deployed now or was last.
    pub(crate) fn governor(&self, start: &Start) -> Option<&Flow> {
        self.project(start)?.flow(start.entry.as_deref()?)
    }

    /// The entry that governs the execution that began with `start`.
    pub fn spec(&self, start: &Start) -> Option<&FlowSpec> {
        self.governor(start)?.spec()
    }

    pub(crate) fn allowance(&self, start: &Start) -> Allowance {
        let limits = self.limits_of(start);
        let memory = self.spec(start).and_then(|spec| spec.memory).unwrap_or(limits.memory);
        Allowance { memory, cpu: limits.cpu }
    }

    /// The flow as it is deployed, if an execution's successors and children move to new code.
    fn upgraded(&self, start: &Start) -> Option<&Flow> {
        let flow = self.project(start)?.entries.flows.get(start.entry.as_deref()?)?;
        flow.spec().is_some_and(|spec| spec.upgrade == Upgrade::OnContinue).then_some(flow)
    }

    /// The module that an execution's successor, or a child from its own component, runs.
    pub(crate) fn next_module(&self, state: &State) -> Fingerprint {
        self.upgraded(&state.start).map_or(&state.module, |flow| &flow.module).clone()
    }

    /// A successor's place among what is deployed. One that runs new code needs no removed entry.
    pub(crate) fn next_membership(&self, start: &Start) -> Option<Membership> {
        match (self.upgraded(start), self.project(start)) {
            (Some(_), Some(project)) => Some(Membership { id: project.id.clone(), deployment: self.version }),
            _ => start.project.clone(),
        }
    }

    /// The name under which the store counts the attempts of a project's tool.
    pub(crate) fn throttle_key(project: Option<&Project>, tool: &str) -> String {
        match project {
            // A project of format 1 goes on with the count that was stored then.
            Some(project) if !project.is_of_format_1 => format!("{}/{tool}", project.id),
            _ => tool.into(),
        }
    }

    /// The grants of a child: those that it is `asked` to have and that its parent holds.
    pub(crate) fn narrow_grants(&self, parent: &Start, asked: Option<&[String]>) -> Option<Vec<String>> {
        let (Some(held), Some(asked)) = (&parent.grants, asked) else {
            return parent.grants.clone().or(asked.map(Vec::from));
        };
        let project = self.project(parent);
        // The grant of an entry covers each tool that the entry declared.
        let covers = |grants: &[String], tool: &String| {
            let declarer = project.and_then(|project| project.declared_by(tool));
            grants.iter().any(|granted| granted == tool || Some(&**granted) == declarer)
        };
        let mut grants: Vec<_> = held.iter().filter(|tool| covers(asked, tool)).cloned().collect();
        grants.extend(asked.iter().filter(|tool| !held.contains(tool) && covers(held, tool)).cloned());
        Some(grants)
    }

    /// The tool `name`, if an execution that began with `start` and runs `own` may call it.
    /// `own` is needed only when there is no entry.
    pub fn tool(&self, start: &Start, own: Option<&LoadedModule>, name: &str) -> Result<Tool, Failure> {
        let project = self.project(start);
        // The menu lists only what is granted, and an entry that declares other tools only describes them.
        let declared_by = |tool| project?.declared_by(tool);
        let covers = |granted| {
            name == granted || declared_by(name) == Some(granted) || declared_by(granted) == Some(name)
        };
        if name != MENU && start.grants.as_ref().is_some_and(|grants| !grants.iter().any(|it| covers(it))) {
            return Err(denied(format!(
                "the tool `{name}` is not in the `grants` that this child was given"
            )));
        }
        if let Some(own) = own {
            return match own.export(Role::Tool, name) {
                Some(export) => {
                    Ok(Tool::new(ToolSpec::without_entry(name), Some((&own.fingerprint, export))))
                }
                None => Err(denied(format!(
                    "a file run with no manifest may call only the tools that it exports, and `{name}` is not one; {}",
                    suggest(name, own.names(Role::Tool))
                ))),
            };
        }
        project.and_then(|project| project.granted_tool(start, name)).ok_or_else(|| {
            let entry = start.entry.as_deref().unwrap_or_default();
            let key = if name == SQL { "name its statements in `sql`" } else { "add it to `tools`" };
            denied(format!("the tool `{name}` is not allowed; {key} under [flows.{entry}] in loom.toml"))
        })
    }

    /// The flow `name`, if the execution `parent`, which runs `own`, may spawn it.
    pub(crate) fn child(&self, parent: &State, own: &LoadedModule, name: &str) -> Result<Flow, Failure> {
        let start = &parent.start;
        let project = self.project(start);
        let governor = self.governor(start);
        let kept = project.and_then(|it| it.removed.flows.get(name)).filter(|kept| kept.was_there_for(start));
        let is_listed =
            self.spec(start).is_some_and(|spec| spec.children.iter().any(|listed| listed == name))
                || kept.is_some_and(|kept| kept.granted_to(start).is_some());
        let agent = project.and_then(|project| project.entries.agent.as_ref());
        if let Some(agent) = agent.filter(|_| name == AGENT && is_listed) {
            return Ok(Flow { entry: governor.and_then(|flow| flow.entry.clone()), ..agent.clone() });
        }
        let deployed = project.and_then(|project| project.entries.flows.get(name));
        let declared = deployed.or(kept.map(|kept| &kept.entry));
        // Either side's list will do, as that of a flow which has been removed is no longer kept up.
        let sibling = declared.filter(|flow| {
            governor.is_some_and(|it| it.siblings.iter().any(|it| it == name))
                || flow.siblings.iter().any(|it| start.entry.as_deref() == Some(it))
        });
        if let Some(flow) = declared
            && sibling.is_none()
            && is_listed
        {
            return Ok(flow.clone());
        }
        let export = sibling.map_or(name, |flow| &flow.export);
        if let Some(pinned) = own.export(Role::Flow, export) {
            return Ok(Flow {
                module: self.next_module(parent),
                export: export.into(),
                description: None,
                input_schema: pinned.input_schema.clone(),
                output_schema: pinned.output_schema.clone(),
                siblings: Vec::new(),
                entry: sibling.or(governor).and_then(|flow| flow.entry.clone()),
            });
        }
        Err(denied(match &parent.start.entry {
            Some(entry) => format!(
                "the flow `{name}` is not in this component; add it to `children` under [flows.{entry}] in loom.toml"
            ),
            None => format!(
                "the flow `{name}` is not in this component; {}",
                suggest(name, own.names(Role::Flow))
            ),
        }))
    }
}
