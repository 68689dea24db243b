//! Reads text files.

use std::{fmt::Display, fs, io, path::Path};

/// Reads a text file, or standard input if `path` is `-`.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let result =
        if path == Path::new("-") { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    let text = result.map_err(|error| read_error(path.display(), error))?;
    Ok(strip_byte_order_mark(&text).into())
}

pub(super) fn strip_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Returns the message for a failure to read the file or stream called `name`.
pub(super) fn read_error(name: impl Display, error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::InvalidData => format!("{name} is not UTF-8 text; save it as UTF-8"),
        _ => format!("cannot read {name}: {error}"),
    }
}
