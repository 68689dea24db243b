//! Sealing text that is not an event, such as mail or a note.

use loom_journal::Key;

/// Stored text that begins with this is sealed. No JSON value begins with it.
const SEALED: &str = "~m";

/// Seals `text` under `key`. With no key, the text stays as it is.
pub fn seal_text(key: Option<&Key>, text: String) -> String {
    match key {
        Some(key) => format!("{SEALED}{}", key.seal_text(SEALED, &text)),
        None => text,
    }
}

/// Undoes [`seal_text`]. Returns `None` if the text is sealed and `key` does not open it.
pub fn open_text(key: Option<&Key>, text: String) -> Option<String> {
    match text.strip_prefix(SEALED) {
        Some(sealed) => key?.open_text(SEALED, sealed),
        None => Some(text),
    }
}
