//! Reads the layout files that a manifest's views name.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use loom_journal::Json;
use loom_manifest::{
    Manifest,
    view::{Layout, MAX_LAYOUT_BYTES},
};

use super::{
    project::read_manifest,
    text::{read_error, strip_byte_order_mark},
};

/// White space does not count towards a layout's limit, so a file may be larger than that.
const MAX_FILE_BYTES: u64 = 16 * MAX_LAYOUT_BYTES as u64;

/// Returns the paths of the layout files that the manifest at `path` names.
pub(super) fn layout_paths(path: &Path) -> Result<Vec<PathBuf>, String> {
    let manifest = read_manifest(path)?;
    Ok(manifest.views.values().filter_map(|view| Some(path.with_file_name(view.layout_file()?))).collect())
}

/// Replaces each path of a layout with the file's text, because a server cannot read the file.
pub(super) fn inline_layouts(manifest: &mut Manifest, folder: &Path) -> Result<(), String> {
    for (name, view) in &mut manifest.views {
        if let Some(file) = view.layout_file() {
            let text = read_layout(&folder.join(file)).map_err(|error| format!("[views.{name}]: {error}"))?;
            view.layout = Some(text.into());
        }
    }
    Ok(())
}

/// The layout is checked here too, so that an error can name the file.
fn read_layout(path: &Path) -> Result<String, String> {
    let name = path.display();
    let failed = |error: io::Error| read_error(&name, error);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(failed)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{name} is too large; a layout may have {MAX_LAYOUT_BYTES} bytes"));
    }
    let text = io::read_to_string(&bytes[..]).map_err(failed)?;
    let json =
        Json::parse(strip_byte_order_mark(&text)).map_err(|error| format!("{name} is not JSON: {error}"))?;
    Layout::parse(&json).map_err(|error| format!("{name}: {error}"))?;
    Ok(json.minified())
}
