//! One execution in a form that can leave its store.

use std::sync::Arc;

use loom_engine::{Engine, Error, Result, history::Redaction};
use loom_journal::{Chunk, ExecutionId, FORMAT_VERSION, Record};
use loom_store::Row;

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

/// Reads all that an import needs.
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
