//! The output of the commands that deploy, check and pause.

use loom_api::{
    operations::{Deployment, DeploymentSummary},
    views::GrantReport,
};
use loom_engine::catalog::Pauses;

use super::{
    format::timestamp,
    printer::{Printer, json_line, warn},
};
use crate::{
    exit::CommandResult,
    terminal::{PLAIN, QUIET, Table, note, print},
};

impl Printer {
    pub fn deployment(&self, deployment: &Deployment) -> CommandResult {
        if self.json {
            return json_line(deployment);
        }
        self.deployment_summary(&deployment.registered)?;
        print("")?;
        self.grant_report(&deployment.reach)?;
        print("")?;
        self.pauses(&deployment.pauses)
    }

    pub fn deployment_summary(&self, summary: &DeploymentSummary) -> CommandResult {
        if self.json {
            return json_line(summary);
        }
        let changes = summary.changes.clone().unwrap_or_default();
        for flow in changes.removed.iter().filter_map(|entry| entry.strip_prefix("flow ")) {
            let text =
                format!("any open executions of the flow `{flow}` go on; `loom cancel --flow` stops them");
            note("note", QUIET, &text);
        }

        let mut table = Table::without_header();
        table.add_field("version", &summary.version.to_string());
        let projects_label = if summary.projects.len() > 1 { "projects" } else { "project" };
        add_list(&mut table, projects_label, &summary.projects);
        add_list(&mut table, "flows", &summary.flows);
        add_list(&mut table, "tools", &summary.tools);
        add_list(&mut table, "webhooks", &summary.webhooks);
        for schedule in &summary.schedules {
            let next = schedule.next.map_or("never".into(), timestamp);
            table.add_field("schedule", &format!("{}, next {next}", schedule.name));
        }
        add_list(&mut table, "added", &changes.added);
        add_list(&mut table, "changed", &changes.changed);
        add_list(&mut table, "removed", &changes.removed);
        print(&table.render())
    }

    pub fn grant_report(&self, report: &GrantReport) -> CommandResult {
        for warning in &report.warnings {
            warn(warning);
        }
        if self.json {
            return json_line(report);
        }
        // Two projects may each have a tool with the same name.
        let has_several_projects = report.tools.iter().any(|tool| tool.project != report.tools[0].project);
        let label = |name: &str, project: Option<&str>| match project {
            Some(project) if has_several_projects => format!("{name} ({project})"),
            _ => name.into(),
        };

        let mut flows = Table::new(&["FLOW", "MAY CALL", "MAY SPAWN"]);
        for flow in &report.flows {
            let mut calls = Vec::new();
            for tool in &flow.tools {
                if tool == "loom.sql" {
                    calls.push(format!("{tool} ({})", flow.sql.join(", ")));
                } else {
                    calls.push(tool.clone());
                }
            }
            let name = label(&flow.name, flow.project.as_deref());
            flows.add_row(PLAIN, &[&name, &calls.join(", "), &flow.children.join(", ")]);
        }

        let mut tools = Table::new(&["TOOL", "MAY REACH"]);
        for tool in &report.tools {
            let mut grants = tool.reaches.iter().map(String::as_str);
            let name = label(&tool.name, Some(&tool.project));
            tools.add_row(PLAIN, &[&name, grants.next().unwrap_or("nothing")]);
            for grant in grants {
                tools.add_row(PLAIN, &["", grant]);
            }
        }
        print(&format!("{}\n\n{}", flows.render(), tools.render()))
    }

    pub fn pauses(&self, pauses: &Pauses) -> CommandResult {
        let mut paused = Vec::new();
        if pauses.all {
            paused.push("everything".into());
        }
        paused.extend(pauses.flows.iter().map(|name| format!("flow {name}")));
        paused.extend(pauses.tools.iter().map(|name| format!("tool {name}")));
        paused.extend(pauses.tenants.iter().map(|name| format!("tenant {name}")));
        if paused.is_empty() {
            self.json_or_line(pauses, "nothing is paused")
        } else {
            self.json_or_line(pauses, &format!("paused: {}", paused.join(", ")))
        }
    }

    /// Prints the pauses that remain after `loom unpause`.
    pub fn unpaused(&self, pauses: &Pauses) -> CommandResult {
        if let Some(recover) = self.recover_command() {
            note("loom", QUIET, &format!("to run what was held: {recover}"));
        }
        self.pauses(pauses)
    }
}

/// Adds a field that lists `names`, unless there are none.
fn add_list(table: &mut Table, label: &str, names: &[String]) {
    let list = names.join(", ");
    if !list.is_empty() {
        table.add_field(label, &list);
    }
}
