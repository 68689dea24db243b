//! Storing an exported log and its module. The imported execution can be read and replayed, but it never runs.

use std::sync::Arc;

use loom_engine::{
    By, Engine, Error, Result, catalog::Catalog, commands::check_new_id, guest::LoadedModule, history::Opener,
};
use loom_journal::{
    Body, Event, ExecutionId, Key, Meta, Millis, Record, State, payload::Import, syntax::id::RESERVED_CHARS,
};
use loom_manifest::Limits;
use loom_store::{ExecutionWithHistory, FirstWait, Listing, NewExecution, READY, WrappedKey};

use crate::Export;

/// No clock gives a time as late as this.
const TIMESTAMP_LIMIT: Millis = 1 << 53;

/// Stores `export` as a new execution, and returns that execution's id.
///
/// The id is `id` if that is given. Otherwise it is the export's own id with `/`, `~` and `#` replaced by `-`, so
/// that no execution in this store mistakes the import for its child or its successor. The import keeps its
/// tenant, and so also its subject.
pub async fn import(engine: &Engine, export: Export, id: Option<String>, by: By) -> Result<ExecutionId> {
    let catalog = engine.refresh_catalog().await?;
    let id = choose_id(&catalog, &export.id, id, &by)?;
    check_export(&catalog.limits, &export).await?;

    let Export { id: original_id, flow, mut events, chunks, key, module, .. } = export;
    let key = key.as_deref().and_then(Key::from_hex).map(Arc::new);
    let mut opener = Opener::detached(key.clone(), chunks);
    let state = fold(&id, &flow, &events, &mut opener).await?;
    if state.updated_at >= TIMESTAMP_LIMIT {
        return Err(invalid_export("has a timestamp that is out of range"));
    }
    store_module(engine, &catalog.limits, &module).await?;

    let imported = Event {
        sequence: state.sequence.next(),
        timestamp: engine.now().max(state.updated_at),
        meta: Meta { log: Some(id.clone()), ..Meta::default() }.authored(by),
        body: Body::Imported(Import { from: original_id }),
    };
    let last_link = events[events.len() - 1].proof.link();
    let mut chunks = opener.into_chunks();
    events.push(engine.keys().encoder(last_link, None).encode_next(&imported, &mut chunks));
    let seal = match key {
        Some(key) => Some(seal_under_subject(engine, &id, &state, &key).await?),
        None => None,
    };

    let attribute_terms = engine.keys().attribute_terms(&state.attributes, seal.is_some()).await?;
    let execution = NewExecution {
        id: id.clone(),
        flow,
        module: state.module,
        first: events.remove(0),
        chunks,
        wrapped_key: seal,
        label: None,
        is_unowned: true,
        first_wait: FirstWait::Node(READY),
        follows: None,
        attribute_terms,
        first_mail: None,
    };
    let copy = ExecutionWithHistory {
        execution,
        events,
        listing: Listing::idle(state.status),
        questions: Vec::new(),
        forked_from: None,
        is_imported: true,
    };
    if !engine.store().create_with_history(Arc::new(copy)).await? {
        return Err(Error::Conflict(format!("the execution {id} exists; import it under another id")));
    }
    Ok(id)
}

/// `problem` finishes a sentence that begins "the export".
fn invalid_export(problem: &str) -> Error {
    Error::Invalid(format!("the export {problem}"))
}

/// The id of the import, within the tenant of the `original` execution.
fn choose_id(
    catalog: &Catalog,
    original: &ExecutionId,
    requested: Option<String>,
    by: &By,
) -> Result<ExecutionId> {
    let id = requested.unwrap_or_else(|| original.without_tenant().replace(RESERVED_CHARS, "-"));
    check_new_id(catalog, &id, by)?;
    if let Some(tenant) = original.tenant() {
        catalog.limits.check_id("the tenant", tenant).map_err(Error::Invalid)?;
    }
    Ok(ExecutionId::for_tenant(original.tenant(), &id))
}

/// Checks that `export` is within the limits, passes an audit, and still has its values.
async fn check_export(limits: &Limits, export: &Export) -> Result<()> {
    limits.check_name("the flow's name", &export.flow).map_err(Error::Invalid)?;
    limits.check_module("the export's module", export.module.len() as u64).map_err(Error::Invalid)?;
    let audit = export.clone().audit(&[], None).await?;
    if let Some(broken) = audit.broken {
        return Err(invalid_export(&format!("is not a log: event {} {}", broken.sequence, broken.reason)));
    }
    if !audit.values_checked {
        return Err(invalid_export("has no values, because its subject was erased"));
    }
    Ok(())
}

/// Folds `events` as the log of `id`. They must have passed an audit, which makes sure that there is a first event.
async fn fold(
    id: &ExecutionId,
    flow: &Arc<str>,
    events: &[Record],
    opener: &mut Opener<'_>,
) -> Result<State> {
    let first = opener.open(events[0].clone()).await?.decode()?;
    let mut state = State::new(id.clone(), flow.clone(), &first)?;
    for record in &events[1..] {
        state.apply(&opener.open(record.clone()).await?.decode()?)?;
    }
    Ok(state)
}

async fn store_module(engine: &Engine, limits: &Limits, bytes: &Arc<[u8]>) -> Result<()> {
    let module = LoadedModule::new(&**engine.runtime().compiler(), bytes.clone(), limits)
        .await
        .map_err(|why| invalid_export(&format!("has a module that {why}")))?;
    engine.modules().save(&Arc::new(module), bytes).await
}

/// Wraps the export's `key` under the key that its subject has in this store. Erasing the subject here then erases
/// the import too.
async fn seal_under_subject(
    engine: &Engine,
    id: &ExecutionId,
    state: &State,
    key: &Key,
) -> Result<WrappedKey> {
    let Some(subject) = &state.start.subject else {
        return Err(invalid_export("has a key, but no subject"));
    };
    engine.keys().seal(id.tenant(), &subject.name, key).await
}
