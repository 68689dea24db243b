//! Forks, and the branches that name them.
//!
//! A fork is a new execution that starts from a point in the log of another execution, which is its *origin*.
//! The fork has its own copy of that history, and the origin is never changed. Repeating a request gives the
//! same fork.

mod branches;
mod lineage;
mod prepare;

use std::sync::Arc;

use branches::qualified_branch_name;
pub use branches::{delete_branch, set_branch};
pub use lineage::correlated;
use loom_engine::{
    By, Engine, Error, Result,
    commands::{Release, check_new_id},
    history::check_sequence,
};
use loom_journal::{Digest, ExecutionId, Json, Sequence};
use loom_store::Row;
use prepare::prepare_fork;

/// The settings of a new fork.
#[derive(Clone, Debug, Default)]
pub struct ForkRequest {
    /// The last event to copy. The default is the tip of the origin's log.
    pub at: Option<Sequence>,
    /// The fork's id. By default an id is derived from the request.
    pub id: Option<String>,
    /// The name of a new branch that is to name the fork.
    pub branch: Option<String>,
    /// Who asks for the fork.
    pub by: By,
}

/// The result of a request to fork.
#[derive(Clone, Debug)]
pub struct Forked {
    /// The fork's id.
    pub id: ExecutionId,
    /// True if an earlier request had already made the fork.
    pub existed: bool,
}

/// Makes a fork of the execution `from`, and leaves the fork due to run.
///
/// The fork runs a module of `file` if that is given, and otherwise the origin's module.
pub async fn fork(
    engine: &Engine,
    from: &str,
    request: ForkRequest,
    file: Option<&Release>,
) -> Result<Forked> {
    let catalog = engine.refresh_catalog().await?;
    let origin = engine.history().locate(from).await?;
    let at = check_sequence(&origin, request.at)?;
    let tenant = origin.id.tenant();
    let id = request.id.clone().unwrap_or_else(|| derived_id(from, &origin, &request, file));
    check_new_id(&catalog, &id, &request.by)?;
    let id = ExecutionId::for_tenant(tenant, &id);
    let branch = match &request.branch {
        Some(name) => Some(available_branch(engine, tenant, name, &id).await?),
        None => None,
    };

    let existed = engine.store().find(&id).await?.is_some();
    if !existed {
        let copy = Arc::new(prepare_fork(engine, &origin, at, id.clone(), request.by, file).await?);
        engine.storage().retry_store(|| engine.store().create_with_history(copy.clone())).await?;
        engine.announce_work();
    }
    // The store refuses a fork if its id is taken or its subject is not open. The row shows which happened, if either.
    let stored = engine.store().find(&id).await?.ok_or_else(Error::subject_is_closing)?;
    let has_requested_module =
        file.is_none_or(|file| file.fingerprints().any(|module| *module == stored.module));
    if !is_fork_of(&stored, from, &origin, request.at) || !has_requested_module {
        return Err(Error::Conflict(format!(
            "the execution {id} exists, and is not that fork; choose another id"
        )));
    }
    if let Some(name) = branch {
        set_branch(engine, &name, &id.0, None).await?;
    }
    Ok(Forked { id, existed })
}

/// Derives a fork's id from the request, so that a caller who has lost the reply can repeat the request without
/// running anything twice. The hashed parts and their order must never change.
fn derived_id(from: &str, origin: &Row, request: &ForkRequest, file: Option<&Release>) -> String {
    let modules = file.into_iter().flat_map(Release::fingerprints);
    let generation = ExecutionId::from(from).split_generation().1;
    let parts = (origin.id.chain(), generation, request.at, &request.branch, Vec::from_iter(modules));
    Digest::of(&[Json::of(&parts).text().as_bytes()]).to_string()[..20].into()
}

/// Returns the full name of the branch `name`. Fails if that branch names any execution other than `fork`.
async fn available_branch(
    engine: &Engine,
    tenant: Option<&str>,
    name: &str,
    fork: &ExecutionId,
) -> Result<String> {
    let name = qualified_branch_name(engine, tenant, name)?;
    match engine.history().branch(&name).await? {
        Some(other) if other != *fork => Err(Error::Conflict(format!(
            "the branch `{name}` names {other}; choose another branch, and then `loom promote` that branch"
        ))),
        _ => Ok(name),
    }
}

/// True if `row` is a fork of `origin`, made at the event `at` if that is given. `from` is the id by which the
/// request referred to `origin`.
fn is_fork_of(row: &Row, from: &str, origin: &Row, at: Option<Sequence>) -> bool {
    let Some((actual_origin, actual_at)) = &row.forked_from else { return false };
    // An id without a generation means the latest execution of its chain. The chain may have continued since the
    // request was first made, so any of its executions is accepted.
    let means_latest = ExecutionId::from(from).split_generation().1.is_none();
    let is_same_origin =
        *actual_origin == origin.id || (means_latest && actual_origin.chain() == origin.id.chain());
    is_same_origin && at.is_none_or(|at| at == *actual_at)
}
