//! JSON Schemas for inputs, outputs and gate answers.
//!
//! A guest may write a schema and a stranger may send the value, so neither is trusted to be cheap.
//! [`survey`] bounds what compiling takes, and [`meter`] bounds each check by counting its work.
//! A check that runs out of its allowance refuses the value.

mod complaint;
mod marks;
mod meter;
mod patterns;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use complaint::Complaint;
use jsonschema::{PatternOptions, Validator};
use loom_journal::{Json, excerpt};
use marks::Marks;
use meter::{Allowance, At, Metered, Prices, Spent};
use patterns::{NAME_BACKTRACKS, Patterns};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A check may do this many units of work, and more for each byte of the value.
const BASE_WORK: u64 = 4_000_000;
const WORK_PER_BYTE: u64 = 32;
/// What the errors of all the alternatives that a value fails may hold together.
const ERROR_BYTES: usize = 16 << 20;

/// How much of the caller's stack a check may use before it starts again on a stack of its own.
const SHARED_STACK: usize = 256 << 10;
/// A check may use half of this. The rest is for the calls between two looks at the stack's depth.
const OWN_STACK: usize = 32 << 20;
/// A schema that nests deeper than this never uses the caller's stack.
const SHALLOW: usize = 24;

/// A JSON Schema, compiled when first used. It cannot refer to a file or a URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    text: Json,
    /// `None` accepts everything, even JSON that no `Value` can hold.
    #[serde(skip)]
    checker: Arc<OnceLock<Result<Option<Checker>, String>>>,
    #[serde(skip)]
    sensitive: Arc<OnceLock<Vec<String>>>,
}

impl Schema {
    /// Wraps a schema's text.
    pub fn new(text: Json) -> Self {
        Self { text, checker: Arc::default(), sensitive: Arc::default() }
    }

    /// The schema as it was written.
    pub fn text(&self) -> &Json {
        &self.text
    }

    /// Pointers to the fields that it marks as sensitive.
    pub fn sensitive(&self) -> &[String] {
        self.sensitive.get_or_init(|| value(&self.text).map(|schema| Marks::of(&schema)).unwrap_or_default())
    }

    fn checker(&self) -> Result<Option<&Checker>, String> {
        match self.checker.get_or_init(|| Checker::compile(&self.text)) {
            Ok(checker) => Ok(checker.as_ref()),
            Err(error) => Err(format!("its schema is not a usable JSON Schema: {error}")),
        }
    }

    /// Checks the schema itself.
    pub fn compile(&self) -> Result<(), String> {
        self.checker().map(drop)
    }

    /// Checks `json`, which the complaint calls `what`.
    pub fn check(&self, what: &str, json: &Json) -> Result<(), String> {
        self.complain(what, json, |complaint| complaint.in_full())
    }

    /// Like [`check`](Self::check), but the complaint holds nothing of `json` that the schema does not.
    pub fn check_quietly(&self, what: &str, json: &Json) -> Result<(), String> {
        self.complain(what, json, |complaint| {
            complaint.without_values(&value(&self.text).unwrap_or_default())
        })
    }

    fn complain(
        &self,
        what: &str,
        json: &Json,
        describe: impl FnOnce(&Complaint<'_>) -> String,
    ) -> Result<(), String> {
        let Some(checker) = self.checker()? else { return Ok(()) };
        let unchecked = |why: &str| format!("{what} cannot be checked against its schema: {why}");
        let value = value(json).map_err(|error| unchecked(&error))?;
        let work = BASE_WORK + WORK_PER_BYTE * json.text().len() as u64;
        match checker.accepts(&value, work) {
            Ok(true) => Ok(()),
            Ok(false) => {
                let problem = stacker::grow(OWN_STACK, || describe(&checker.explain(&value, work)));
                Err(format!("{what} does not fit its schema: {problem}"))
            }
            Err(Spent::Work) => Err(unchecked(
                "that takes more work than is allowed for a value of its size; \
                 simplify the schema's alternatives, references or patterns",
            )),
            Err(Spent::Stack) => Err(unchecked("the schema's references nest too deep")),
        }
    }
}

/// A compiled schema.
struct Checker {
    validator: Validator<Metered>,
    prices: Prices,
    is_shallow: bool,
}

impl std::fmt::Debug for Checker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checker").finish_non_exhaustive()
    }
}

impl Checker {
    /// Returns `None` for a schema that accepts everything.
    fn compile(text: &Json) -> Result<Option<Self>, String> {
        const SHORT_TEXT: usize = 4096;
        let schema = value(text)?;
        let is_remark = |keyword: &String| ["$schema", "title", "description"].contains(&keyword.as_str());
        if schema == true || schema.as_object().is_some_and(|keywords| keywords.keys().all(is_remark)) {
            return Ok(None);
        }
        let is_shallow = text.depth_over(SHALLOW).is_none();
        let build = || {
            let prices = survey::survey(&schema)?;
            let patterns = Patterns::default();
            let validator = jsonschema::options_for::<Metered>()
                .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(NAME_BACKTRACKS))
                .with_keyword("pattern", move |_, pattern, _| Ok(Box::new(patterns.compile(pattern)?)))
                .build(&schema)
                .map_err(|error| error.masked_with(excerpt(&error.instance().to_string())).to_string())?;
            Ok(Some(Self { validator, prices, is_shallow }))
        };
        if is_shallow && text.text().len() <= SHORT_TEXT { build() } else { stacker::grow(OWN_STACK, build) }
    }

    fn accepts(&self, value: &Value, work: u64) -> Result<bool, Spent> {
        let run = |stack| {
            let allowance = Allowance { work, stack, error_bytes: ERROR_BYTES };
            meter::run(allowance, self.prices, || self.validator.is_valid(At::root(value)))
        };
        match self.is_shallow.then(|| run(SHARED_STACK)) {
            None | Some(Err(Spent::Stack)) => stacker::grow(OWN_STACK, || run(OWN_STACK / 2)),
            Some(verdict) => verdict,
        }
    }

    /// Looks for the error in a value that does not fit. The validator lists the errors of every
    /// alternative at every level, which can take exponential time, so this may give up early.
    fn explain<'a>(&self, value: &'a Value, work: u64) -> Complaint<'a> {
        let allowance = Allowance { work, stack: OWN_STACK / 2, error_bytes: ERROR_BYTES };
        let found = meter::run(allowance, self.prices, || self.validator.validate(At::root(value)).err());
        Complaint { value, error: found.ok().flatten(), deepest: meter::deepest_misfit() }
    }
}

fn value(json: &Json) -> Result<Value, String> {
    // serde_json's own depth limit is one short of `limits.nesting`.
    const STACK_SAFE: usize = 256;
    if json.depth_over(STACK_SAFE).is_some() {
        return Err(format!("it nests more than {STACK_SAFE} deep"));
    }
    let mut parser = serde_json::Deserializer::from_str(json.text());
    parser.disable_recursion_limit();
    Value::deserialize(&mut parser).map_err(|error| error.to_string())
}
