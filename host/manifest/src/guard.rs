//! Checking a tool's input and output against its schemas and deny patterns.

use std::sync::OnceLock;

use loom_journal::{Failure, Json, code};
use regex::RegexSet;
use serde::{Deserialize, Serialize};

use crate::{Schema, ValueChecks};

/// The checks on a tool's input and output.
#[derive(Serialize, Deserialize)]
pub struct Guards {
    /// The checks on the input.
    pub input: Guard,
    /// The checks on the output.
    pub output: Guard,
}

/// The checks on either the input or the output of a tool.
#[derive(Default, Serialize, Deserialize)]
pub struct Guard {
    /// The schema that the value must fit.
    pub schema: Option<Schema>,
    /// Pointers to the fields that the manifest's schema or the component's schema marks as sensitive.
    pub sensitive: Vec<String>,
    deny: Vec<String>,
    /// The patterns of `deny`, which are compiled on first use.
    #[serde(skip)]
    compiled: OnceLock<Result<RegexSet, String>>,
}

fn blocked(message: String) -> Failure {
    Failure::permanent(code::BLOCKED, message)
}

impl Guard {
    /// Builds a guard from the manifest's `checks` and the schema that the component has `described`.
    ///
    /// A schema in the manifest replaces the component's schema. A field is sensitive if either schema marks it.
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

    /// Compiles the schema and the deny patterns, and fails if any of them is invalid.
    pub fn compile(&self) -> Result<(), String> {
        if let Some(schema) = &self.schema {
            schema.compile()?;
        }
        self.patterns()?;
        Ok(())
    }

    /// Checks `value` against the deny patterns and the schema. The failure calls the value `what`.
    ///
    /// The failure never quotes the value. Failures are journaled, and a blocked value must stay out of the log.
    pub fn check(&self, what: &str, value: &Json) -> Result<(), Failure> {
        self.check_patterns(what, value)?;
        match &self.schema {
            Some(schema) => schema.check_without_values(what, value).map_err(blocked),
            None => Ok(()),
        }
    }

    /// Checks `value` against the deny patterns only.
    ///
    /// Each pattern is tried on the value's whole text. It is also tried on each decoded string in the value, so
    /// that a JSON escape cannot hide a match.
    pub fn check_patterns(&self, what: &str, value: &Json) -> Result<(), Failure> {
        if self.deny.is_empty() {
            return Ok(());
        }
        let patterns = self.patterns().map_err(blocked)?;
        for text in value.strings().chain([value.minified().into()]) {
            if let Some(index) = patterns.matches(&text).into_iter().next() {
                return Err(blocked(format!("{what} matches the deny pattern `{}`", self.deny[index])));
            }
        }
        Ok(())
    }
}
