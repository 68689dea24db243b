//! Taking a log and its module to another data folder, where it can be read and replayed but never runs.

use std::sync::Arc;

use loom_journal::{
    Body, Chunk, Event, ExecutionId, FORMAT_VERSION, Key, Meta, Record, State, payload::Import,
};
use loom_store::{Graft, Listing, NewExecution, Row};

use crate::{
    Audit, By, Engine, Error, Result, Sight, commands::check_new_id, history::Opener, modules::Loaded,
};

/// One execution, whole.
#[derive(Clone, Debug)]
pub struct Export {
    /// Its format version.
    pub format: u32,
    /// Its id.
    pub id: ExecutionId,
    /// Its flow's name.
    pub flow: Arc<str>,
    /// Every event, as it is stored.
    pub events: Vec<Record>,
    /// The chunks of their large values.
    pub chunks: Vec<Chunk>,
    /// Its family's key in hex, if it has a subject that has not been erased.
    pub key: Option<String>,
    /// The module that it pins.
    pub module: Arc<[u8]>,
}

impl Engine {
    /// Reads all that an import needs.
    pub async fn export(&self, row: &Row) -> Result<Export> {
        let missing = || Error::Conflict(format!("the module {} is missing from the store", row.module));
        let module = self.store().module(&row.module).await?.ok_or_else(missing)?.into();
        let reader = self.host.reader(row, Sight::Revealed).await?;
        let key = reader.opener.key.as_ref().map(|key| key.to_hex().to_string());
        let (events, chunks) = reader.copy(row.tip).await?;
        Ok(Export {
            format: FORMAT_VERSION,
            id: row.id.clone(),
            flow: row.flow.clone(),
            events,
            chunks,
            key,
            module,
        })
    }

    /// Stores an export as `id`, or under its own id made plain: no execution here may take it for
    /// a child or a successor. It keeps its tenant, and so its subject.
    pub async fn import(&self, export: Export, id: Option<String>, by: By) -> Result<ExecutionId> {
        let invalid = |why: String| Error::Invalid(format!("the export {why}"));
        let catalog = self.host.refresh_catalog().await?;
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
        catalog
            .limits
            .check_module("the export's module", export.module.len() as u64)
            .map_err(Error::Invalid)?;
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
        let mut state =
            State::new(id.clone(), flow.clone(), &opener.open(events[0].clone()).await?.decode()?)?;
        for record in &events[1..] {
            state.apply(&opener.open(record.clone()).await?.decode()?)?;
        }
        if state.updated_at >= 1 << 53 {
            return Err(invalid("has a time that no clock gives".into()));
        }
        let module = Loaded::new(&*self.host.runtime, bytes.clone(), &catalog.limits).await;
        self.host
            .keep_module(
                &Arc::new(module.map_err(|why| invalid(format!("has a module that {why}")))?),
                &bytes,
            )
            .await?;

        let (meta, body) =
            (Meta { by, log: Some(id.clone()), ..Meta::default() }, Body::Imported(Import { from }));
        let event = Event {
            sequence: state.sequence.next(),
            timestamp: self.now().max(state.updated_at),
            meta,
            body,
        };
        let (last, mut chunks) = (events[events.len() - 1].proof.link(), opener.into_chunks());
        events.push(self.host.scribe(last, None).write(&event, &mut chunks));
        let seal = match key {
            // So that it is erased here with that subject.
            Some(key) => Some(
                self.host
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
        match self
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
}
