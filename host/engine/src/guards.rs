//! Schemas and deny patterns on what enters and leaves a tool.

use std::sync::OnceLock;

use loom_journal::{Failure, Json, code};
use regex::RegexSet;
use serde::{Deserialize, Serialize};

use crate::schema::Schema;

/// The checks on one side of a tool.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub(crate) schema: Option<Schema>,
    /// What either schema marks.
    pub(crate) sensitive: Vec<String>,
    deny: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Result<RegexSet, String>>,
}

fn blocked(message: String) -> Failure {
    Failure::permanent(code::BLOCKED, message)
}

impl Guard {
    /// The schema that is `written` in the manifest replaces the one `described`, but not its marks.
    pub(crate) fn new(written: Option<Schema>, described: Option<Schema>, deny: &[String]) -> Self {
        let sensitive = written.iter().chain(&described).flat_map(Schema::sensitive).cloned().collect();
        Self { schema: written.or(described), sensitive, deny: deny.to_vec(), compiled: OnceLock::new() }
    }

    fn patterns(&self) -> Result<&RegexSet, String> {
        let compile =
            || RegexSet::new(&self.deny).map_err(|error| format!("a deny pattern is not valid: {error}"));
        self.compiled.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// Checks the guard itself.
    pub(crate) fn compile(&self) -> Result<(), String> {
        self.schema.iter().try_for_each(Schema::compile)?;
        self.patterns().map(drop)
    }

    /// A refusal never quotes the value, as it would then be in the journal after all.
    pub(crate) fn check(&self, what: &str, value: &Json) -> Result<(), Failure> {
        self.check_patterns(what, value)?;
        self.schema.iter().try_for_each(|schema| schema.check_quietly(what, value)).map_err(blocked)
    }

    /// Tries each pattern on the value's text and on each string in it, so that no escape hides a match.
    pub(crate) fn check_patterns(&self, what: &str, value: &Json) -> Result<(), Failure> {
        if self.deny.is_empty() {
            return Ok(());
        }
        let patterns = self.patterns().map_err(blocked)?;
        let mut texts = value.strings().chain([value.minified().into()]);
        match texts.find_map(|text| patterns.matches(&text).into_iter().next()) {
            Some(at) => Err(blocked(format!("{what} matches the deny pattern `{}`", self.deny[at]))),
            None => Ok(()),
        }
    }
}
