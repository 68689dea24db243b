//! Compiling a schema, and running its validator under the meter with enough stack.

use jsonschema::{PatternOptions, Validator};
use loom_journal::{Json, excerpt};
use serde::Deserialize;
use serde_json::Value;

use super::{
    estimate::estimate,
    meter::{self, Allowance, Exhausted, Surcharges},
    metered_json::{Located, MeteredJson},
    mismatch::Mismatch,
    pattern_cost::NAME_BACKTRACK_LIMIT,
    pattern_keyword::PatternCache,
};

/// The most bytes that the errors of one check may hold together. Each alternative that a value fails adds errors.
const MAX_ERROR_BYTES: usize = 16 << 20;

/// How much of the caller's stack a check may use. A check that needs more starts again on a stack of its own.
const SHARED_STACK: usize = 256 << 10;
/// The size of that stack. A check may use half of it. The other half is for the calls that the validator makes
/// between two of the meter's looks at the stack.
pub(super) const OWN_STACK: usize = 32 << 20;
/// A schema that nests deeper than this never uses the caller's stack.
const MAX_SHALLOW_DEPTH: usize = 24;
/// A schema with more bytes than this is never compiled on the caller's stack.
const MAX_SHORT_BYTES: usize = 4096;

/// A schema that is ready to check values.
pub(super) struct CompiledSchema {
    validator: Validator<MeteredJson>,
    surcharges: Surcharges,
    is_shallow: bool,
}

impl std::fmt::Debug for CompiledSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CompiledSchema").finish_non_exhaustive()
    }
}

impl CompiledSchema {
    /// Compiles a schema. Returns `None` for a schema that accepts everything.
    pub(super) fn new(text: &Json) -> Result<Option<Self>, String> {
        let schema = parse(text)?;
        if accepts_everything(&schema) {
            return Ok(None);
        }
        let is_shallow = text.depth_over(MAX_SHALLOW_DEPTH).is_none();
        let build = || {
            let surcharges = estimate(&schema)?;
            let patterns = PatternCache::default();
            let validator = jsonschema::options_for::<MeteredJson>()
                .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(NAME_BACKTRACK_LIMIT))
                .with_keyword("pattern", move |_, pattern, _| Ok(Box::new(patterns.compile(pattern)?)))
                .build(&schema)
                .map_err(|error| error.masked_with(excerpt(&error.instance().to_string())).to_string())?;
            Ok(Some(Self { validator, surcharges, is_shallow }))
        };
        if is_shallow && text.text().len() <= MAX_SHORT_BYTES {
            build()
        } else {
            stacker::grow(OWN_STACK, build)
        }
    }

    /// Finds out whether `value` fits the schema, in at most `work` units of work.
    pub(super) fn accepts(&self, value: &Value, work: u64) -> Result<bool, Exhausted> {
        let run = |stack| {
            let allowance = Allowance { work, stack, error_bytes: MAX_ERROR_BYTES };
            meter::run(allowance, self.surcharges, || self.validator.is_valid(Located::root(value)))
        };
        if self.is_shallow {
            let verdict = run(SHARED_STACK);
            if verdict != Err(Exhausted::Stack) {
                return verdict;
            }
        }
        stacker::grow(OWN_STACK, || run(OWN_STACK / 2))
    }

    /// Looks for the error in a value that does not fit. The caller must provide a stack of [`OWN_STACK`] bytes.
    ///
    /// The validator lists the errors of every alternative at every level. That can take exponential time, so the
    /// search may give up early.
    pub(super) fn explain<'a>(&self, value: &'a Value, work: u64) -> Mismatch<'a> {
        let allowance = Allowance { work, stack: OWN_STACK / 2, error_bytes: MAX_ERROR_BYTES };
        let found =
            meter::run(allowance, self.surcharges, || self.validator.validate(Located::root(value)).err());
        Mismatch { value, error: found.ok().flatten(), deepest_error: meter::deepest_error() }
    }
}

/// True if `schema` is `true`, or has only keywords that check nothing.
fn accepts_everything(schema: &Value) -> bool {
    match schema {
        Value::Bool(accepts) => *accepts,
        Value::Object(keywords) => {
            keywords.keys().all(|keyword| ["$schema", "title", "description"].contains(&keyword.as_str()))
        }
        _ => false,
    }
}

/// Parses a schema or a value, unless it nests deep enough to endanger the stack.
pub(super) fn parse(json: &Json) -> Result<Value, String> {
    // This replaces serde_json's own depth limit, which is one less than the default `limits.nesting`.
    const MAX_DEPTH: usize = 256;
    if json.depth_over(MAX_DEPTH).is_some() {
        return Err(format!("it nests more than {MAX_DEPTH} deep"));
    }
    let mut parser = serde_json::Deserializer::from_str(json.text());
    parser.disable_recursion_limit();
    Value::deserialize(&mut parser).map_err(|error| error.to_string())
}
