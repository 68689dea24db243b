//! Taking a log and its module to another data folder, where it can be read and replayed but never runs.

use std::sync::Arc;

use loom_journal::{Body, Event, ExecutionId, FORMAT_VERSION, Meta, Record, State, payload::Import};
use loom_store::{Graft, Listing, NewExecution, Row};

use crate::{By, Engine, Error, Result, commands::check_new_id, modules::Loaded};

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
    /// The module that it pins.
    pub module: Arc<[u8]>,
}

impl Engine {
    /// Reads all that an import needs.
    pub async fn export(&self, row: &Row) -> Result<Export> {
        let missing = || Error::Conflict(format!("the module {} is missing from the store", row.module));
        let module = self.store().module(&row.module).await?.ok_or_else(missing)?.into();
        let events = self.whole_history(row, row.tip).await?;
        Ok(Export { format: FORMAT_VERSION, id: row.id.clone(), flow: row.flow.clone(), events, module })
    }

    /// Stores an export as `id`, or under its own id made plain: no execution here may take it for
    /// a child or a successor.
    pub async fn import(&self, export: Export, id: Option<String>, by: By) -> Result<ExecutionId> {
        let Export { format, id: from, flow, mut events, module: bytes } = export;
        let invalid = |why: String| Error::Invalid(format!("the export {why}"));
        if format != FORMAT_VERSION {
            return Err(invalid(format!(
                "has format version {format}, and this loom reads version {FORMAT_VERSION}"
            )));
        }
        let catalog = self.host.refresh_catalog().await?;
        let id = id.unwrap_or_else(|| from.local().replace(['/', '~', '#'], "-"));
        check_new_id(&catalog, &id, &by)?;
        catalog.limits.check_name("the flow's name", &flow).map_err(Error::Invalid)?;
        catalog.limits.check_module("the export's module", bytes.len() as u64).map_err(Error::Invalid)?;

        let id = ExecutionId::from(&*id);
        let (first, rest) = events.split_first().ok_or_else(|| invalid("has no events".into()))?;
        let fold = || {
            let mut state = State::new(id.clone(), flow.clone(), &first.decode()?)?;
            rest.iter().try_for_each(|record| state.apply(&record.decode()?)).map(|()| state)
        };
        let state = fold().map_err(|damaged| invalid(format!("is not a log: {damaged}")))?;
        let module = Loaded::new(&*self.host.runtime, bytes.clone(), &catalog.limits).await;
        let module = Arc::new(module.map_err(|why| invalid(format!("has a module that {why}")))?);
        if module.fingerprint != state.module {
            return Err(invalid(format!("has another module than its log pins, {}", state.module)));
        }
        let (sequence, timestamp) = (state.sequence.next(), self.now().max(state.updated_at));
        events.push(
            Event {
                sequence,
                timestamp,
                meta: Meta { by, ..Meta::default() },
                body: Body::Imported(Import { from }),
            }
            .encode(),
        );

        self.host.keep_module(&module, &bytes).await;
        let execution = NewExecution { id: id.clone(), flow, module: state.module, first: events.remove(0) };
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
