//! Taking a log and its module to another data folder, where it can be read and replayed but never runs.

use std::sync::Arc;

use loom_engine::{By, Engine, Error, Result, commands::check_new_id, guest::LoadedModule, history::Opener};
use loom_journal::{Body, Event, ExecutionId, Key, Meta, State, payload::Import};
use loom_store::{Graft, Listing, NewExecution};

use crate::{Audit, Export};

/// Stores an export as `id`, or under its own id made plain: no execution here may take it for
/// a child or a successor. It keeps its tenant, and so its subject.
pub async fn import(engine: &Engine, export: Export, id: Option<String>, by: By) -> Result<ExecutionId> {
    let invalid = |why: String| Error::Invalid(format!("the export {why}"));
    let catalog = engine.refresh_catalog().await?;
    let id = id.unwrap_or_else(|| export.id.local().replace(['/', '~', '#'], "-"));
    check_new_id(&catalog, &id, &by)?;
    export
        .id
        .tenant()
        .iter()
        .try_for_each(|it| catalog.limits.check_id("the tenant", it))
        .map_err(Error::Invalid)?;
    let id = ExecutionId::within(export.id.tenant(), &id);
    catalog.limits.check_name("the flow's name", &export.flow).map_err(Error::Invalid)?;
    catalog.limits.check_module("the export's module", export.module.len() as u64).map_err(Error::Invalid)?;
    match export.clone().audit(&[], None).await? {
        Audit { broken: Some(it), .. } => {
            return Err(invalid(format!("is not a log: event {} {}", it.sequence, it.reason)));
        }
        Audit { values_checked: false, .. } => {
            return Err(invalid("has no values, as its subject was erased".into()));
        }
        _ => {}
    }

    let Export { id: from, flow, mut events, chunks, key, module: bytes, .. } = export;
    let key = key.as_deref().and_then(Key::from_hex).map(Arc::new);
    let mut opener = Opener::detached(key.clone(), chunks);
    let mut state = State::new(id.clone(), flow.clone(), &opener.open(events[0].clone()).await?.decode()?)?;
    for record in &events[1..] {
        state.apply(&opener.open(record.clone()).await?.decode()?)?;
    }
    if state.updated_at >= 1 << 53 {
        return Err(invalid("has a time that no clock gives".into()));
    }
    let module = LoadedModule::new(&**engine.runtime().compiler(), bytes.clone(), &catalog.limits).await;
    engine
        .modules()
        .save(&Arc::new(module.map_err(|why| invalid(format!("has a module that {why}")))?), &bytes)
        .await?;

    let (meta, body) =
        (Meta { by, log: Some(id.clone()), ..Meta::default() }, Body::Imported(Import { from }));
    let event =
        Event { sequence: state.sequence.next(), timestamp: engine.now().max(state.updated_at), meta, body };
    let (last, mut chunks) = (events[events.len() - 1].proof.link(), opener.into_chunks());
    events.push(engine.keys().encoder(last, None).write(&event, &mut chunks));
    let seal = match key {
        // So that it is erased here with that subject.
        Some(key) => Some(
            engine
                .keys()
                .seal(
                    id.tenant(),
                    &state.start.subject.ok_or_else(|| invalid("has a key, and no subject".into()))?.name,
                    &key,
                )
                .await?,
        ),
        None => None,
    };
    let execution = NewExecution {
        id: id.clone(),
        flow,
        module: state.module,
        first: events.remove(0),
        chunks,
        seal,
        label: None,
        is_unowned: true,
    };
    let (listing, questions) = (Listing::idle(state.status), Vec::new());
    match engine
        .store()
        .graft(Arc::new(Graft {
            execution,
            events,
            listing,
            questions,
            forked_from: None,
            is_imported: true,
        }))
        .await?
    {
        true => Ok(id),
        false => Err(Error::Conflict(format!("the execution {id} exists; import it under another id"))),
    }
}
