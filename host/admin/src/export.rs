//! Reading one execution into a form that can be taken to another store.

use std::sync::Arc;

use loom_engine::{Engine, Error, Result, history::Redaction};
use loom_journal::{Chunk, ExecutionId, FORMAT_VERSION, Record};
use loom_store::Row;

/// One execution's whole log, with all that is needed to read and replay it.
#[derive(Clone, Debug)]
pub struct Export {
    /// The version of the storage format.
    pub format: u32,
    /// The execution's id.
    pub id: ExecutionId,
    /// The name of the execution's flow.
    pub flow: Arc<str>,
    /// Every event, as it is stored.
    pub events: Vec<Record>,
    /// The chunks of the events' large values.
    pub chunks: Vec<Chunk>,
    /// The family's key in hex, if the execution has a subject that has not been erased.
    pub key: Option<String>,
    /// The bytes of the module that the execution pins.
    pub module: Arc<[u8]>,
}

/// Reads everything that [`import`](crate::import) needs about the execution `row`.
pub async fn export(engine: &Engine, row: &Row) -> Result<Export> {
    let missing = || Error::Conflict(format!("the module {} is missing from the store", row.module));
    let module = engine.store().module(&row.module).await?.ok_or_else(missing)?.into();
    let reader = engine.history().reader(row, Redaction::Revealed).await?;
    let key = reader.opener.key().map(|key| key.to_hex().to_string());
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
