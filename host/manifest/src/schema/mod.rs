//! JSON Schemas for inputs, outputs and gate answers.
//!
//! A guest may write the schema and a stranger may send the value, so either may be built to be expensive. The
//! jsonschema crate does the validation, and this folder bounds what that costs:
//!
//! - [`estimate`] refuses a schema that would take too much memory or time to compile.
//! - [`meter`] counts the work of each check. The validator reads values only through [`metered_json`], and matches
//!   patterns through [`pattern_keyword`], which both report to the meter.
//!
//! A check that uses up its allowance refuses the value. The meter counts work and never reads a clock.

mod compiled;
mod estimate;
mod marks;
mod meter;
mod metered_json;
mod mismatch;
mod pattern_cost;
mod pattern_keyword;
#[cfg(test)]
mod tests;
mod unique_item;

use std::sync::{Arc, OnceLock};

use compiled::{CompiledSchema, OWN_STACK, parse};
use loom_journal::Json;
use marks::Marks;
use meter::Exhausted;
use mismatch::Mismatch;
use serde::{Deserialize, Serialize};

/// Every check may do this many units of work.
const BASE_WORK: u64 = 4_000_000;
/// A check may do this many more units for each byte of the value.
const WORK_PER_BYTE: u64 = 32;

/// A JSON Schema, which is compiled on first use. It cannot refer to a file or a URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    text: Json,
    /// This is `Ok(None)` if the schema accepts everything, even JSON that a `serde_json::Value` cannot hold.
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<Option<CompiledSchema>, String>>>,
    #[serde(skip)]
    sensitive: Arc<OnceLock<Vec<String>>>,
}

impl Schema {
    /// Wraps a schema's text, without checking it.
    pub fn new(text: Json) -> Self {
        Self { text, compiled: Arc::default(), sensitive: Arc::default() }
    }

    /// The schema as it was written.
    pub fn text(&self) -> &Json {
        &self.text
    }

    /// Pointers to the fields that the schema marks as sensitive.
    pub fn sensitive(&self) -> &[String] {
        self.sensitive.get_or_init(|| match parse(&self.text) {
            Ok(schema) => Marks::of(&schema),
            Err(_) => Vec::new(),
        })
    }

    fn compiled(&self) -> Result<Option<&CompiledSchema>, String> {
        match self.compiled.get_or_init(|| CompiledSchema::new(&self.text)) {
            Ok(compiled) => Ok(compiled.as_ref()),
            Err(error) => Err(format!("its schema is not a usable JSON Schema: {error}")),
        }
    }

    /// Compiles the schema, and fails if it is invalid or too expensive.
    pub fn compile(&self) -> Result<(), String> {
        self.compiled().map(drop)
    }

    /// Checks that `json` fits the schema. The error calls the value `what`, and may quote it.
    pub fn check(&self, what: &str, json: &Json) -> Result<(), String> {
        self.check_with(what, json, |mismatch| mismatch.describe())
    }

    /// Like [`check`](Self::check), but the error reveals nothing of `json` that is not also in the schema.
    pub fn check_without_values(&self, what: &str, json: &Json) -> Result<(), String> {
        self.check_with(what, json, |mismatch| {
            mismatch.describe_without_values(&parse(&self.text).unwrap_or_default())
        })
    }

    /// Like [`check`](Self::check), but the error quotes no value if the schema has a sensitive field.
    pub fn check_discreetly(&self, what: &str, json: &Json) -> Result<(), String> {
        if self.sensitive().is_empty() {
            self.check(what, json)
        } else {
            self.check_without_values(what, json)
        }
    }

    fn check_with(
        &self,
        what: &str,
        json: &Json,
        describe: impl FnOnce(&Mismatch<'_>) -> String,
    ) -> Result<(), String> {
        let Some(compiled) = self.compiled()? else { return Ok(()) };
        let cannot_check = |why: &str| format!("{what} cannot be checked against its schema: {why}");
        let value = parse(json).map_err(|error| cannot_check(&error))?;
        let work = BASE_WORK + WORK_PER_BYTE * json.text().len() as u64;
        match compiled.accepts(&value, work) {
            Ok(true) => Ok(()),
            Ok(false) => {
                let problem = stacker::grow(OWN_STACK, || describe(&compiled.explain(&value, work)));
                Err(format!("{what} does not fit its schema: {problem}"))
            }
            Err(Exhausted::Work) => Err(cannot_check(
                "that takes more work than is allowed for a value of its size; \
                 simplify the schema's alternatives, references or patterns",
            )),
            Err(Exhausted::Stack) => Err(cannot_check("the schema's references nest too deep")),
        }
    }
}
