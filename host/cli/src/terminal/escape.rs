//! Makes untrusted text safe to show.

use std::{borrow::Cow, fmt::Write};

use unicode_width::UnicodeWidthChar;

/// True for control characters, and for the characters that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the unsafe characters, except for those that `is_allowed` accepts.
///
/// The escapes are JSON's, so a JSON text still has the same value afterwards.
pub(super) fn escape(text: &str, is_allowed: impl Fn(char) -> bool) -> Cow<'_, str> {
    let needs_escape = |c: char| is_unsafe(c) && !is_allowed(c);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if needs_escape(c) {
            let _ = write!(escaped, "\\u{:04x}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Escapes `text`, including its line breaks.
pub fn escape_line(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// Escapes `text` but keeps its line breaks. Later lines are indented, so that they cannot pass for Loom's own.
pub fn escape_block(text: &str) -> String {
    escape(text, |c| c == '\n').replace('\n', "\n  ")
}

/// Cuts `text` after `max_width` columns, and escapes the result as one line.
pub fn truncate(text: &str, max_width: usize) -> String {
    let mut kept = String::new();
    let mut width = 0;
    for c in text.chars() {
        width += c.width().unwrap_or(0).max(1);
        if width > max_width {
            kept.push('…');
            break;
        }
        kept.push(c);
    }
    escape_line(&kept).into()
}

/// Quotes `text` if necessary, so that a shell reads it as one word. Control characters are left as they are.
pub fn shell_quote(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:@%+=,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
