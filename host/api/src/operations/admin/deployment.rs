//! What is deployed, and changing it.

use std::collections::BTreeSet;

use loom_engine::{
    catalog::{Changes, Pauses},
    commands::{self, Release, Removal, Scope},
};
use loom_journal::Millis;

use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::{
        operation::{Operation, Route, get, post, requests},
        package::Package,
    },
    views::{Reach, answers},
};

requests! {
    /// Says what is deployed, and who may reach what.
    Deployed {}

    /// Replaces a project with a package's entries, or adds the flows of a module that has no manifest.
    Deploy {
        /// What to deploy.
        package: Package
    }

    /// Checks a package and says who may reach what, storing nothing.
    Check {
        /// What to check.
        package: Package
    }

    /// Deploys again what the last deployment replaced.
    RollBack {}

    /// Removes a project, a schedule or a webhook. Open executions go on.
    Undeploy {;
        /// A project's name.
        project: String,
        /// A schedule's name.
        schedule: String,
        /// A webhook's name.
        webhook: String
    }

    /// Holds or lets go of a flow, a tool or, with neither, everything.
    Pause {
        /// Which of the two.
        paused: bool;
        /// Only this flow's executions.
        flow: String,
        /// Only this tool's attempts.
        tool: String
    }
}

answers! {
    /// A deployment was made, or found to be current.
    Registered {
        /// Counts the data folder's deployments.
        version: u64,
        /// The projects registered.
        projects: Vec<String>,
        /// The flows registered.
        flows: Vec<String>,
        /// The tools registered.
        tools: Vec<String>,
        /// The schedules registered.
        schedules: Vec<ScheduleView>,
        /// The webhooks registered.
        webhooks: Vec<String>;
        /// What the request added, changed and removed.
        changes: Changes
    }

    /// A schedule.
    ScheduleView {
        /// Its name.
        name: String,
        /// What it starts.
        flow: String,
        /// When.
        cron: String;
        /// Its next occurrence.
        next: Millis
    }

    /// Everything that is deployed.
    Deployment {
        /// Its entries.
        registered: Registered,
        /// Their authority.
        reach: Reach,
        /// What is held.
        pauses: Pauses
    }
}

impl Registered {
    fn of(release: &Release, version: u64, now: Millis) -> Self {
        let schedules = release.schedules().map(|(name, spec)| ScheduleView {
            name: name.into(),
            flow: spec.flow.clone(),
            cron: spec.cron.clone(),
            next: spec.next_after(now),
        });
        Self {
            version,
            flows: release.flows().map(Into::into).collect(),
            projects: release.projects().map(Into::into).collect(),
            changes: None,
            tools: BTreeSet::from_iter(release.tools().map(|(_, name, _)| name.into())).into_iter().collect(),
            schedules: schedules.collect(),
            webhooks: release.webhooks().keys().cloned().collect(),
        }
    }
}

impl Operation for Deployed {
    type Output = Deployment;
    const ROUTE: Route = get("/v1/deployment", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Deployment> {
        let release = commands::deployed(&api.engine).await?;
        let ((version, pauses), reach) =
            (release.standing(), Reach::of(&release, api.engine.runtime()).await);
        Ok(Deployment {
            registered: Registered::of(&release, version, api.engine.now()),
            reach,
            pauses: pauses.clone(),
        })
    }
}

impl Operation for Deploy {
    type Output = Registered;
    const ROUTE: Route = post("/v1/deployment", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, _: &Caller) -> Result<Registered> {
        let release = self.package.check(api).await?;
        let deployed = commands::deploy(&api.engine, &release).await?;
        Ok(Registered {
            projects: Vec::from_iter(deployed.project.map(|project| project.name)),
            changes: Some(deployed.changes),
            ..Registered::of(&release, deployed.version, api.engine.now())
        })
    }
}

impl Operation for Check {
    type Output = Reach;
    const ROUTE: Route = post("/v1/deployment/check", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, _: &Caller) -> Result<Reach> {
        Ok(Reach::of(&self.package.check(api).await?, api.engine.runtime()).await)
    }
}

impl Operation for RollBack {
    type Output = Registered;
    const ROUTE: Route = post("/v1/deployment/rollback", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Registered> {
        let changes = Some(commands::roll_back(&api.engine).await?.changes);
        Ok(Registered { changes, ..Deployed {}.run(api, caller).await?.registered })
    }
}

impl Operation for Undeploy {
    type Output = Registered;
    const ROUTE: Route = post("/v1/deployment/remove", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Registered> {
        let removal = Removal { project: self.project, schedule: self.schedule, webhook: self.webhook };
        let changes = Some(commands::undeploy(&api.engine, &removal).await?.changes);
        Ok(Registered { changes, ..Deployed {}.run(api, caller).await?.registered })
    }
}

impl Operation for Pause {
    type Output = Pauses;
    const ROUTE: Route = post("/v1/pauses", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Pauses> {
        let scope = match (self.flow, self.tool) {
            (Some(_), Some(_)) => return Err(ErrorCode::Invalid.with("give a `flow` or a `tool`, not both")),
            (flow, tool) => flow.map(Scope::Flow).or(tool.map(Scope::Tool)).unwrap_or(Scope::All),
        };
        Ok(commands::set_paused(&api.engine, &scope, self.paused).await?)
    }
}
