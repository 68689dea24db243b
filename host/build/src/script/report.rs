//! Saying where a script is wrong.

use std::path::Path;

use oxc::diagnostics::OxcDiagnostic;

/// How much of a long line is shown on each side of the place.
const CONTEXT: usize = 80;

#[derive(Debug)]
pub(super) struct Problem {
    /// In bytes from the start of the file.
    offset: usize,
    message: String,
    fix: String,
}

impl Problem {
    pub(super) fn new(offset: u32, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { offset: offset as usize, message: message.into(), fix: fix.into() }
    }

    pub(super) fn report(&self, file: &Path, text: &str) -> String {
        let (before, after) = text.split_at(text.floor_char_boundary(self.offset));
        let (line, start) =
            (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default());
        let column = start.chars().count();
        let start: String = start.chars().skip(column.saturating_sub(CONTEXT)).collect();
        let end: String = after.lines().next().unwrap_or_default().chars().take(CONTEXT).collect();
        let (shown, gap) = (format!("{start}{end}").replace('\t', " "), column.min(CONTEXT));
        let Self { message, fix, .. } = self;
        format!("{}:{line}:{}: {message}\n| {shown}\n| {:gap$}^\n{fix}", file.display(), column + 1, "")
    }
}

impl From<&OxcDiagnostic> for Problem {
    fn from(error: &OxcDiagnostic) -> Self {
        let labels = || error.labels.iter();
        let place = labels().find(|label| label.primary()).or(labels().max_by_key(|label| label.offset()));
        let fix = error.help.as_deref().unwrap_or("correct the syntax here, or just before");
        Self::new(place.map_or(0, |label| label.offset()), format!("syntax error: {}", error.message), fix)
    }
}
