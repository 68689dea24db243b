//! Reading and changing what is deployed.

use std::collections::BTreeSet;

use loom_engine::{
    catalog::{Changes, Pauses},
    commands::{self, PauseScope, Release, Removal},
};
use loom_journal::Millis;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, requests},
        package::Package,
    },
    views::{GrantReport, responses},
};

requests! {
    /// Returns what is deployed, what it is granted, and what is paused.
    Deployed {}

    /// Deploys a package. A package with a manifest replaces its project. A module without one adds its flows.
    Deploy {
        /// The package to deploy.
        package: Package
    }

    /// Validates a package, and returns what it would be granted. Nothing is stored.
    Check {
        /// The package to validate.
        package: Package
    }

    /// Restores what the last deployment replaced.
    RollBack {}

    /// Removes a project, a schedule or a webhook. Open executions continue.
    Undeploy {;
        /// The name of the project to remove.
        project: String,
        /// The name of the schedule to remove.
        schedule: String,
        /// The name of the webhook to remove.
        webhook: String
    }

    /// Pauses or unpauses a flow, a tool or a tenant. If you give none, the request applies to everything.
    Pause {
        /// True to pause, and false to unpause.
        paused: bool;
        /// Apply only to this flow's executions.
        flow: String,
        /// Apply only to this tool's attempts.
        tool: String,
        /// Apply only to this tenant's executions.
        tenant: String
    }
}

responses! {
    /// The contents of a deployment.
    #[schemars(rename = "Registered")]
    DeploymentSummary {
        /// The deployment's number. It counts the deployments to this store.
        version: u64,
        /// The names of the projects.
        projects: Vec<String>,
        /// The names of the flows.
        flows: Vec<String>,
        /// The names of the tools.
        tools: Vec<String>,
        /// The schedules.
        schedules: Vec<ScheduleView>,
        /// The names of the webhooks.
        webhooks: Vec<String>;
        /// What the request added, changed and removed.
        changes: Changes
    }

    /// A deployed schedule.
    ScheduleView {
        /// The schedule's name.
        name: String,
        /// The flow that the schedule starts.
        flow: String,
        /// The schedule's cron expression.
        cron: String;
        /// The time of the next occurrence.
        next: Millis
    }

    /// Everything that is deployed.
    Deployment {
        /// The deployed projects, flows, tools, schedules and webhooks.
        registered: DeploymentSummary,
        /// What each flow may call, and what each tool may access.
        reach: GrantReport,
        /// What is paused.
        pauses: Pauses
    }
}

impl DeploymentSummary {
    fn of(release: &Release, version: u64, now: Millis) -> Self {
        let schedules = release.schedules().map(|(name, spec)| ScheduleView {
            name: name.into(),
            flow: spec.flow.clone(),
            cron: spec.cron.clone(),
            next: spec.next_after(now),
        });
        // Several projects may have a tool with the same name.
        let tools: BTreeSet<_> = release.tools().map(|(_, name, _)| name).collect();
        Self {
            version,
            projects: release.projects().map(Into::into).collect(),
            flows: release.flows().map(Into::into).collect(),
            tools: tools.into_iter().map(Into::into).collect(),
            schedules: schedules.collect(),
            webhooks: release.webhooks().keys().cloned().collect(),
            changes: None,
        }
    }
}

pub(super) async fn read_deployment(context: &Context) -> Result<Deployment> {
    let release = commands::deployed(&context.engine).await?;
    let (version, pauses) = release.version_and_pauses();
    Ok(Deployment {
        registered: DeploymentSummary::of(&release, version, context.engine.now()),
        reach: GrantReport::of(&release, context.engine.runtime()).await,
        pauses: pauses.clone(),
    })
}

impl Operation for Deployed {
    type Output = Deployment;
    const ROUTE: Route = Route::get("/v1/deployment", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Deployment> {
        read_deployment(context).await
    }
}

impl Operation for Deploy {
    type Output = DeploymentSummary;
    const ROUTE: Route = Route::post("/v1/deployment", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, _: &Caller) -> Result<DeploymentSummary> {
        let release = self.package.into_release(context).await?;
        let deployed = commands::deploy(&context.engine, &release).await?;
        Ok(DeploymentSummary {
            projects: Vec::from_iter(deployed.project.map(|project| project.name)),
            changes: Some(deployed.changes),
            ..DeploymentSummary::of(&release, deployed.version, context.engine.now())
        })
    }
}

impl Operation for Check {
    type Output = GrantReport;
    const ROUTE: Route = Route::post("/v1/deployment/check", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, context: &Context, _: &Caller) -> Result<GrantReport> {
        let release = self.package.into_release(context).await?;
        Ok(GrantReport::of(&release, context.engine.runtime()).await)
    }
}

impl Operation for RollBack {
    type Output = DeploymentSummary;
    const ROUTE: Route = Route::post("/v1/deployment/rollback", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<DeploymentSummary> {
        context.check_takes_code()?;
        let changes = commands::roll_back(&context.engine).await?.changes;
        Ok(DeploymentSummary { changes: Some(changes), ..read_deployment(context).await?.registered })
    }
}

impl Operation for Undeploy {
    type Output = DeploymentSummary;
    const ROUTE: Route = Route::post("/v1/deployment/remove", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<DeploymentSummary> {
        let removal = Removal { project: self.project, schedule: self.schedule, webhook: self.webhook };
        let changes = commands::undeploy(&context.engine, &removal).await?.changes;
        Ok(DeploymentSummary { changes: Some(changes), ..read_deployment(context).await?.registered })
    }
}

impl Operation for Pause {
    type Output = Pauses;
    const ROUTE: Route = Route::post("/v1/pauses", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Pauses> {
        let scope = match (self.flow, self.tool, self.tenant) {
            (None, None, None) => PauseScope::All,
            (Some(flow), None, None) => PauseScope::Flow(flow),
            (None, Some(tool), None) => PauseScope::Tool(tool),
            (None, None, Some(tenant)) => PauseScope::Tenant(tenant),
            _ => return Err(ErrorCode::Invalid.with("give only one of `flow`, `tool` and `tenant`")),
        };
        Ok(commands::set_paused(&context.engine, &scope, self.paused).await?)
    }
}
