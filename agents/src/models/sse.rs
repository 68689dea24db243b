//! Reads server-sent events.

use loom::{Result, http};

/// An event stream is always UTF-8, and may start with a byte order mark.
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Calls `on_event` with the data of each event in `response`.
pub fn for_each_event(
    mut response: http::Response,
    mut on_event: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut line = Vec::new();
    let mut data = Vec::new();
    while let Some(chunk) = response.chunk()? {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            if !line.ends_with(b"\n") {
                continue;
            }
            if let Some(more) = line.strip_prefix(BOM).unwrap_or(&line).strip_prefix(b"data:") {
                data.extend(more);
            } else if line.trim_ascii().is_empty() && !data.is_empty() {
                // A blank line ends the event.
                on_event(String::from_utf8_lossy(&std::mem::take(&mut data)).trim())?;
            }
            line.clear();
        }
    }
    Ok(())
}
