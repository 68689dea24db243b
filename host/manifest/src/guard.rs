//! Schemas and deny patterns on what enters and leaves a tool.

use std::sync::OnceLock;

use loom_journal::{Failure, Json, code};
use regex::RegexSet;
use serde::{Deserialize, Serialize};

use crate::{Schema, ValueChecks};

/// The checks on both sides of a tool.
#[derive(Serialize, Deserialize)]
pub struct Guards {
    /// The checks on its input.
    pub input: Guard,
    /// The checks on its output.
    pub output: Guard,
}

/// The checks on one side of a tool.
#[derive(Default, Serialize, Deserialize)]
pub struct Guard {
    /// The schema that the value must fit.
    pub schema: Option<Schema>,
    /// Pointers to the fields that the manifest's schema or the component's schema marks as sensitive.
    pub sensitive: Vec<String>,
    deny: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Result<RegexSet, String>>,
}

fn blocked(message: String) -> Failure {
    Failure::permanent(code::BLOCKED, message)
}

impl Guard {
    /// A schema in the manifest replaces the one that the component has `described`. The marks of both apply.
    pub fn new(checks: &ValueChecks, described: Option<Schema>) -> Self {
        let written = checks.schema.as_ref().map(|schema| Schema::new(Json::of(schema)));
        let sensitive = written.iter().chain(&described).flat_map(Schema::sensitive).cloned().collect();
        Self {
            schema: written.or(described),
            sensitive,
            deny: checks.deny.clone(),
            compiled: OnceLock::new(),
        }
    }

    fn patterns(&self) -> Result<&RegexSet, String> {
        let compile =
            || RegexSet::new(&self.deny).map_err(|error| format!("a deny pattern is not valid: {error}"));
        self.compiled.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// Checks the guard itself.
    pub fn compile(&self) -> Result<(), String> {
        self.schema.iter().try_for_each(Schema::compile)?;
        self.patterns().map(drop)
    }

    /// A refusal never quotes the value, as it would then be in the journal after all.
    pub fn check(&self, what: &str, value: &Json) -> Result<(), Failure> {
        self.check_patterns(what, value)?;
        self.schema.iter().try_for_each(|schema| schema.check_quietly(what, value)).map_err(blocked)
    }

    /// Tries each pattern on the value's text and on each string in it, so that no escape hides a match.
    pub fn check_patterns(&self, what: &str, value: &Json) -> Result<(), Failure> {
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
