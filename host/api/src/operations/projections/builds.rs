//! The status of projections, and rebuilding them.

use std::{sync::Arc, time::Duration};

use loom_admin::projections::{self, Build};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::responses,
};

/// How long a request to a server waits for a projection that is behind.
const CATCH_UP_WAIT: Duration = Duration::from_secs(10);

requests! {
    /// Lists the projections, with their status.
    ListProjections {}

    /// Discards a projection's rows, so that it folds every log again.
    RebuildProjection {
        /// The projection's name.
        name: String
    }
}

responses! {
    /// The deployed projections.
    ProjectionList {
        /// The projections, in the order of their names.
        projections: Vec<ProjectionView>
    }

    /// A deployed projection.
    ProjectionView {
        /// The projection's name.
        name: String,
        /// The flows whose logs it folds.
        flows: Vec<String>,
        /// The fields that a query can use.
        index: Vec<String>,
        /// Whether it answers queries.
        status: ProjectionStatus;
        /// The version that its code declares.
        version: Arc<str>,
        /// How many rows it has. A token that is restricted to a tenant or to some flows is not told.
        rows: u64,
        /// Why it is set aside. A restricted token is not told.
        error: String
    }
}

/// Whether a projection answers queries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProjectionStatus {
    /// It does.
    Live,
    /// It is still folding the logs that are older than itself.
    Rebuilding,
    /// Its code has failed.
    SetAside,
}

impl Operation for ListProjections {
    type Output = ProjectionList;
    const ROUTE: Route = Route::get("/v1/projections", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<ProjectionList> {
        let sees_all = !caller.grant.is_narrowed();
        let mut projections = Vec::new();
        for build in current_builds(context).await? {
            let spec = &build.projection.spec;
            let flows = Vec::from_iter(spec.flows.iter().filter(|flow| caller.has_flow(flow)).cloned());
            if flows.is_empty() {
                continue;
            }
            let error = build.fault(&context.engine).await?;
            let status = match error {
                Some(_) => ProjectionStatus::SetAside,
                None if build.stored.is_scanning => ProjectionStatus::Rebuilding,
                None => ProjectionStatus::Live,
            };
            projections.push(ProjectionView {
                flows,
                index: spec.index.clone(),
                status,
                version: build.projection.version.clone(),
                rows: sees_all.then_some(build.stored.rows),
                error: error.filter(|_| sees_all),
                name: build.name,
            });
        }
        Ok(ProjectionList { projections })
    }
}

impl Operation for RebuildProjection {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/projections/{name}/rebuild", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<()> {
        projections::rebuild(&context.engine, &self.name).await?;
        current_builds(context).await.map(drop)
    }
}

/// Returns the projections. A node that is not serving first does the work that a server does in the background.
async fn current_builds(context: &Context) -> Result<Vec<Build>> {
    if !context.serving.has_started() {
        while context.projector.keep_up(&context.engine).await? {}
    }
    Ok(projections::builds(&context.engine).await?)
}

/// Says which projections are set aside, and why.
pub(crate) async fn describe_set_aside(context: &Context) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    if !context.engine.refresh_catalog().await?.projections.is_empty() {
        for build in projections::builds(&context.engine).await? {
            faults.extend(build.fault(&context.engine).await?.map(|why| explain_fault(&build.name, &why)));
        }
    }
    Ok(faults)
}

fn explain_fault(name: &str, why: &str) -> String {
    format!(
        "the projection `{name}` is set aside until you deploy a new version of it, or run `loom projection rebuild`. \
         It failed {why}"
    )
}

/// Returns the projection `name` once it holds every commit so far.
///
/// An error may be about any execution, so only a caller who `sees_all` of them is given its details.
pub(super) async fn caught_up(context: &Context, name: &str, sees_all: bool) -> Result<Build> {
    let catch_up = Box::pin(context.projector.catch_up(&context.engine, name));
    let wait = if context.serving.has_started() { CATCH_UP_WAIT } else { Duration::MAX };
    let Ok(result) = timeout(wait, catch_up).await else {
        return Err(ErrorCode::Unavailable
            .with(format!("the projection `{name}` is still folding logs; ask again later")));
    };
    let withheld = |code: ErrorCode| {
        code.with(format!("the projection `{name}` is out of order; an operator can see why"))
    };
    let build = match result {
        Err(loom_engine::Error::Locked(_)) if !sees_all => return Err(withheld(ErrorCode::Damaged)),
        result => result?,
    };
    match build.fault(&context.engine).await? {
        None => Ok(build),
        Some(why) if sees_all => Err(ErrorCode::Conflict.with(explain_fault(name, &why))),
        Some(_) => Err(withheld(ErrorCode::Conflict)),
    }
}
