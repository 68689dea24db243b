//! An error in a script's source, shown with its position, its line and a suggested fix.

use std::path::Path;

use oxc::diagnostics::OxcDiagnostic;

/// How many characters of a long line are shown on each side of the error.
const CONTEXT_CHARS: usize = 80;

#[derive(Debug)]
pub(super) struct SourceError {
    /// The error's position in the file, in bytes.
    offset: usize,
    message: String,
    fix: String,
}

impl SourceError {
    pub(super) fn new(offset: u32, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { offset: offset as usize, message: message.into(), fix: fix.into() }
    }

    /// Formats the error for the user. `source` is the text of `file`.
    pub(super) fn render(&self, file: &Path, source: &str) -> String {
        let Self { offset, message, fix } = self;
        let (before, after) = source.split_at(source.floor_char_boundary(*offset));
        let line = before.matches('\n').count() + 1;
        let line_before = before.rsplit('\n').next().unwrap_or_default();
        let line_after = after.lines().next().unwrap_or_default();
        let chars_before = line_before.chars().count();
        let column = chars_before + 1;

        let left: String = line_before.chars().skip(chars_before.saturating_sub(CONTEXT_CHARS)).collect();
        let right: String = line_after.chars().take(CONTEXT_CHARS).collect();
        let excerpt = format!("{left}{right}").replace('\t', " ");
        let indent = " ".repeat(chars_before.min(CONTEXT_CHARS));
        format!("{}:{line}:{column}: {message}\n| {excerpt}\n| {indent}^\n{fix}", file.display())
    }
}

impl From<&OxcDiagnostic> for SourceError {
    fn from(error: &OxcDiagnostic) -> Self {
        let primary = error.labels.iter().find(|label| label.primary());
        let last = error.labels.iter().max_by_key(|label| label.offset());
        let offset = primary.or(last).map_or(0, |label| label.offset());
        let fix = error.help.as_deref().unwrap_or("correct the syntax here, or just before");
        Self::new(offset, format!("syntax error: {}", error.message), fix)
    }
}
