//! Reads the file that `loom export` writes.

use std::path::Path;

use loom_api::operations::Exported;
use loom_journal::FORMAT_VERSION;

use super::text::read_text;

/// The part of an export that can be read even if the rest has a newer format.
#[derive(serde::Deserialize)]
struct ExportHeader {
    format: u32,
}

pub fn read_export(path: &Path) -> Result<Exported, String> {
    let text = read_text(path)?;
    let path = path.display();
    serde_json::from_str(&text).map_err(|error| match serde_json::from_str(&text) {
        Ok(ExportHeader { format }) if format > FORMAT_VERSION => {
            format!("{path} has format version {format}, and this loom reads version {FORMAT_VERSION}")
        }
        _ => format!("{path} is not what `loom export` writes: {error}"),
    })
}
