//! What is deployed, and changing it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use loom_engine::{
    Bundle, Changes, Pauses, Release, Removal, Scope,
    manifest::{Manifest, Source},
};
use loom_journal::Millis;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Operation, Route, answers, get, post, requests};
use crate::{Action, Api, Caller, ErrorCode, Result, views::Reach};

requests! {
    /// Code, with or without a manifest.
    Package {
        /// Each `.wasm` file in base64, by the path that the manifest gives it. With no manifest there is one.
        modules: BTreeMap<String, Module>;
        /// `loom.toml` as JSON. Its folders and certificates are paths on the server.
        #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
        manifest: Box<Manifest>,
        /// Where the manifest was read, which tells it from others if it has no `name`.
        source: Source
    }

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

/// A `.wasm` file.
#[derive(Clone, Debug, Default, JsonSchema)]
pub struct Module(#[schemars(with = "String")] pub Arc<[u8]>);

impl Serialize for Module {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Module {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes
            .map(|bytes| Self(bytes.into()))
            .map_err(|error| serde::de::Error::custom(format!("a module is not base64: {error}")))
    }
}

impl From<Bundle> for Package {
    fn from(bundle: Bundle) -> Self {
        match bundle {
            Bundle::Project(manifest, files, source) => {
                let modules = files.into_iter().map(|(path, bytes)| (path, Module(bytes))).collect();
                Self { manifest: Some(manifest), modules, source }
            }
            Bundle::File(path, bytes) => Self { modules: [(path, Module(bytes))].into(), ..Self::default() },
        }
    }
}

impl Package {
    async fn check(self, api: &Api) -> Result<Release> {
        let mut files: BTreeMap<_, _> =
            self.modules.into_iter().map(|(path, module)| (path, module.0)).collect();
        let bundle = match (self.manifest, files.len()) {
            (Some(manifest), _) => Bundle::Project(manifest, files, self.source),
            (None, 1) => {
                files.pop_first().map(|(path, bytes)| Bundle::File(path, bytes)).expect("there is one")
            }
            (None, _) => {
                return Err(ErrorCode::Invalid.with("a package with no manifest has exactly one module"));
            }
        };
        Ok(Release::check(&*api.runtime, bundle, api.engine.limits()).await?)
    }

    /// New code is an operator's to bring, whatever the route.
    pub(super) async fn check_for(
        package: Option<Self>,
        api: &Api,
        caller: &Caller,
    ) -> Result<Option<Release>> {
        let Some(package) = package else { return Ok(None) };
        caller.may(Some(Action::Operate))?;
        package.check(api).await.map(Some)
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
        let release = api.engine.deployed().await?;
        let ((version, pauses), reach) = (release.standing(), Reach::of(&release, &*api.runtime));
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
        let deployed = api.engine.deploy(&release).await?;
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
        Ok(Reach::of(&self.package.check(api).await?, &*api.runtime))
    }
}

impl Operation for RollBack {
    type Output = Registered;
    const ROUTE: Route = post("/v1/deployment/rollback", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Registered> {
        let changes = Some(api.engine.roll_back().await?.changes);
        Ok(Registered { changes, ..Deployed {}.run(api, caller).await?.registered })
    }
}

impl Operation for Undeploy {
    type Output = Registered;
    const ROUTE: Route = post("/v1/deployment/remove", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Registered> {
        let removal = Removal { project: self.project, schedule: self.schedule, webhook: self.webhook };
        let changes = Some(api.engine.undeploy(&removal).await?.changes);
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
        Ok(api.engine.set_paused(&scope, self.paused).await?)
    }
}
