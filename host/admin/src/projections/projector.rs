//! Bringing the store's projections up to date with the deployment and with the logs.

use std::{collections::BTreeMap, sync::Arc};

use loom_engine::{
    Engine, Error, Result,
    catalog::{Catalog, Projection},
    storage::{open_text, seal_text},
};
use loom_journal::Json;
use loom_store::{
    ChainKey, Folded, IndexValue, MarkedChain, MarkedChains, PAGE_BYTES, ProjectedRow, ProjectionDefinition,
    RowUpdate, StoredProjection,
};
use tokio::sync::Mutex;

use super::{
    folding::fold_rows,
    unfolded::{self, Unfolded},
};

/// A deployed projection, and what the store holds of it.
pub struct Build {
    /// The projection's name.
    pub name: String,
    /// What is deployed.
    pub projection: Projection,
    /// What is stored.
    pub stored: StoredProjection,
}

impl Build {
    /// Says why the projection has been set aside, if it has.
    pub async fn fault(&self, engine: &Engine) -> Result<Option<String>> {
        let Some((chain, why)) = &self.stored.fault else { return Ok(None) };
        let key = match engine.store().find(chain).await?.and_then(|row| row.wrapped_key) {
            Some(wrapped) => engine.keys().unseal(&wrapped).await?,
            None => None,
        };
        Ok(Some(
            open_text(key.as_deref(), why.clone()).unwrap_or(format!("at {chain}, which is being erased")),
        ))
    }
}

/// Returns the deployed projections. It first makes the store agree with the deployment, if it does not.
pub async fn builds(engine: &Engine) -> Result<Vec<Build>> {
    loop {
        let catalog = engine.refresh_catalog().await?;
        let mut stored = engine.store().projections().await?;
        stored.retain(|one| one.signature.is_some());
        let mut builds = Vec::new();
        for (name, projection) in &catalog.projections {
            let signature = Some(projection.signature(name));
            if let Some(index) = stored.iter().position(|one| one.signature == signature) {
                builds.push(Build {
                    name: name.clone(),
                    projection: projection.clone(),
                    stored: stored.remove(index),
                });
            }
        }
        if stored.is_empty() && builds.len() == catalog.projections.len() {
            return Ok(builds);
        }
        engine.store().define_projections(catalog.version, definitions(&catalog)).await?;
    }
}

fn definitions(catalog: &Catalog) -> Arc<[ProjectionDefinition]> {
    let define = |(name, projection): (&String, &Projection)| ProjectionDefinition {
        signature: projection.signature(name),
        flows: projection.spec.flows.clone(),
        events: projection.events.clone(),
    };
    catalog.projections.iter().map(define).collect()
}

async fn find_build(engine: &Engine, name: &str) -> Result<Build> {
    loop {
        if let Some(build) = builds(engine).await?.into_iter().find(|build| build.name == name) {
            return Ok(build);
        }
        engine.catalog().projection(name)?;
    }
}

/// Discards the rows of the projection `name`, so that it folds every log again.
pub async fn rebuild(engine: &Engine, name: &str) -> Result<()> {
    engine.store().drop_projection(find_build(engine, name).await?.stored.id).await?;
    builds(engine).await.map(drop)
}

/// Folds the marked chains on one node.
#[derive(Default)]
pub struct Projector {
    /// One batch is folded at a time, so projections never take more than one of the node's cores.
    turn: Mutex<()>,
}

/// What became of a batch or a pass.
enum Progress {
    /// The next batch begins at this chain.
    From(ChainKey),
    /// No marked chain is left, or the projection has been dropped or set aside.
    Ended,
    /// Another node has changed the projection first.
    Overtaken,
}

impl Projector {
    /// Folds every commit so far into the projection `name`, unless it is or becomes set aside.
    pub async fn catch_up(&self, engine: &Engine, name: &str) -> Result<Build> {
        let mut build = find_build(engine, name).await?;
        while build.stored.fault.is_none() && (build.stored.is_scanning || build.stored.last_marked.is_some())
        {
            let earlier = build.stored.clone();
            self.advance(engine, &build, true).await?;
            build = find_build(engine, name).await?;
            // Any marks that are left belong to later commits.
            if !earlier.is_scanning && earlier.id == build.stored.id {
                break;
            }
        }
        Ok(build)
    }

    /// Does some of the work that any projection needs. Returns true if there is more to do at once.
    ///
    /// A projection that cannot go on for now gets a warning in the log, and holds up no other.
    pub async fn keep_up(&self, engine: &Engine) -> Result<bool> {
        let mut has_more = false;
        for build in builds(engine).await?.iter().filter(|build| build.stored.fault.is_none()) {
            match self.advance(engine, build, false).await {
                Ok(has_finished) => has_more |= has_finished && build.stored.is_scanning,
                Err(error) => engine.storage().warn_of(&error, "a projection is behind"),
            }
        }
        for dropped in engine.store().projections().await?.iter().filter(|one| one.signature.is_none()) {
            engine.store().sweep_projection(dropped.id).await?;
            has_more = true;
        }
        Ok(has_more)
    }

    /// Folds the chains that were marked when `build` was read, and then marks more of the older chains.
    ///
    /// Returns false if another node is doing the same. With `must_finish`, this works alongside that node instead.
    async fn advance(&self, engine: &Engine, build: &Build, must_finish: bool) -> Result<bool> {
        let mut unreadable = None;
        let mut from = ChainKey::default();
        while build.stored.last_marked.is_some_and(|last| from <= last) {
            match self.fold_batch(engine, build, from, &mut unreadable).await? {
                Progress::From(next) => from = next,
                Progress::Ended => break,
                Progress::Overtaken if must_finish => {}
                Progress::Overtaken => return Ok(false),
            }
        }
        if let Some(error) = unreadable {
            return Err(error);
        }
        if build.stored.is_scanning {
            engine.store().scan_for_projection(build.stored.id).await?;
        }
        Ok(true)
    }

    /// Folds the first of the marked chains from `from` on. A chain whose key is missing keeps its mark, and
    /// `unreadable` gets the reason.
    async fn fold_batch(
        &self,
        engine: &Engine,
        build: &Build,
        from: ChainKey,
        unreadable: &mut Option<Error>,
    ) -> Result<Progress> {
        let _turn = self.turn.lock().await;
        let Some(MarkedChains { revision, chains }) =
            engine.store().marked_chains(build.stored.id, from).await?
        else {
            return Ok(Progress::Ended);
        };
        let mut folded = Folded {
            projection: build.stored.id,
            revision,
            rows: Vec::new(),
            finished: Vec::new(),
            fault: None,
        };
        let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
        let mut next = None;
        let mut bytes = 0;
        for mut chain in chains {
            next = Some(ChainKey(chain.key.0 + 1));
            match unfolded::read(engine, &build.projection, &mut chain).await {
                Ok(None) => folded.finished.push((chain.key, chain.mark)),
                Ok(Some(row)) => {
                    bytes += row.bytes;
                    let is_last = row.has_more || bytes > PAGE_BYTES;
                    if row.has_more {
                        next = Some(chain.key);
                    }
                    by_tenant.entry(chain.head.id.tenant().map(String::from)).or_default().push((chain, row));
                    if is_last {
                        break;
                    }
                }
                Err(error @ Error::Store(_)) => return Err(error),
                // The chain has been deleted meanwhile.
                Err(Error::NotFound(_)) => {}
                // A key may be missing on this node alone, or only for now.
                Err(Error::Locked(why)) => {
                    let why = format!("the projection `{}` cannot read {}: {why}", build.name, chain.head.id);
                    unreadable.get_or_insert(Error::Locked(why));
                }
                Err(error) => {
                    // The error may quote a subject's value.
                    let is_sealed = chain.head.wrapped_key.is_some();
                    let why = if is_sealed { "it is damaged".into() } else { error.to_string() };
                    folded.fault = Some((chain.key, format!("to read {}: {why}", chain.head.id)));
                    break;
                }
            }
        }
        let Some(next) = next else { return Ok(Progress::Ended) };
        for rows in by_tenant.into_values() {
            if folded.fault.is_none() {
                fold_into(engine, build, rows, &mut folded).await?;
            }
        }

        let has_fault = folded.fault.is_some();
        let is_empty = folded.rows.is_empty() && folded.finished.is_empty() && !has_fault;
        if !is_empty && !engine.store().save_folded(folded.into()).await? {
            return Ok(Progress::Overtaken);
        }
        if has_fault {
            tracing::error!("the projection `{}` is set aside; `loom projection ls` says why", build.name);
        }
        Ok(Progress::From(next))
    }
}

/// Folds the `rows` of one tenant, and adds the results to `folded`.
async fn fold_into(
    engine: &Engine,
    build: &Build,
    rows: Vec<(MarkedChain, Unfolded)>,
    folded: &mut Folded,
) -> Result<()> {
    let with_events = Vec::from_iter(rows.iter().map(|(_, row)| row).filter(|row| !row.events.is_empty()));
    let mut states = Vec::new().into_iter();
    if !with_events.is_empty() {
        states = fold_rows(engine, &build.projection, &with_events).await?.into_iter();
    }
    for (chain, row) in rows {
        let state = match row.events.is_empty() {
            true => Ok(row.state.clone()),
            false => states.next().expect("only a failure ends the results early"),
        };
        match state {
            Ok(state) => {
                if !row.has_more {
                    folded.finished.push((chain.key, chain.mark));
                }
                folded.rows.push(row_update(engine, &build.projection, &chain, row, &state).await?);
            }
            Err(why) => {
                folded.fault = Some((chain.key, seal_text(row.key.as_deref(), why)));
                break;
            }
        }
    }
    Ok(())
}

async fn row_update(
    engine: &Engine,
    projection: &Projection,
    chain: &MarkedChain,
    row: Unfolded,
    state: &Json,
) -> Result<RowUpdate> {
    let secret = engine.keys().queue_key_if(row.key.is_some()).await?;
    let fields = 0..projection.spec.index.len();
    Ok(RowUpdate {
        chain: chain.key,
        tenant: chain.head.id.tenant().map(String::from),
        flow: chain.head.flow.clone(),
        old_values: row.old_values,
        row: ProjectedRow {
            run: row.run,
            next: row.next,
            state: seal_text(row.key.as_deref(), state.text().into()),
            values: fields.map(|field| IndexValue::new(&projection.field_of(state, field), secret)).collect(),
        },
    })
}
