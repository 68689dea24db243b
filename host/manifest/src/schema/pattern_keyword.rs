//! Loom's implementation of the keyword `pattern`, which charges the meter before each match.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use fancy_regex::{Regex, RegexBuilder};
use jsonschema::{Keyword, ValidationError, json::Node};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    meter::{self, Exhausted},
    metered_json::{Located, MeteredJson},
    pattern_cost::{BACKTRACK_LIMITS, ParsedPattern},
};

/// One use of the keyword `pattern` in a schema.
#[derive(Clone)]
pub(super) struct PatternKeyword(Arc<CompiledPattern>);

struct CompiledPattern {
    /// The pattern as the schema writes it.
    text: String,
    parsed: ParsedPattern,
    /// One regex for each of the [`BACKTRACK_LIMITS`]. Each is built when it is first needed.
    regexes: [OnceLock<Option<Regex>>; BACKTRACK_LIMITS.len()],
}

impl CompiledPattern {
    fn regex(&self, level: usize) -> Option<&Regex> {
        let build =
            || RegexBuilder::new(&self.parsed.source).backtrack_limit(BACKTRACK_LIMITS[level]).build().ok();
        self.regexes[level].get_or_init(build).as_ref()
    }

    fn matches(&self, text: &str) -> bool {
        for (level, limit) in BACKTRACK_LIMITS.into_iter().enumerate() {
            meter::charge(self.parsed.work(text, limit));
            if let Some(Ok(matches)) = self.regex(level).map(|regex| regex.is_match(text)) {
                return matches;
            }
        }
        // Every limit was exceeded. Answering "no match" would be a guess, and under `not` that guess would let the
        // value pass.
        meter::stop(Exhausted::Work)
    }
}

/// The compiled patterns of one schema. Each pattern is compiled once, however often the schema uses it.
#[derive(Default)]
pub(super) struct PatternCache(Mutex<HashMap<String, PatternKeyword>>);

impl PatternCache {
    pub(super) fn compile(&self, pattern: &Value) -> Result<PatternKeyword, ValidationError<'static>> {
        let invalid = || ValidationError::custom(format!("{pattern} is not a usable regular expression"));
        let text = pattern.as_str().ok_or_else(invalid)?;
        let mut cache = self.0.lock();
        if !cache.contains_key(text) {
            let parsed = ParsedPattern::parse(text).ok_or_else(invalid)?;
            let compiled = CompiledPattern { text: text.into(), parsed, regexes: Default::default() };
            compiled.regex(0).ok_or_else(invalid)?;
            cache.insert(text.into(), PatternKeyword(Arc::new(compiled)));
        }
        Ok(cache[text].clone())
    }
}

impl<'i> Keyword<'i, MeteredJson> for PatternKeyword {
    fn is_valid(&self, value: Located<&'i Value>) -> bool {
        value.as_string().is_none_or(|text| self.0.matches(&text))
    }

    fn validate(&self, value: Located<&'i Value>) -> Result<(), ValidationError<'i>> {
        match value.as_string() {
            Some(text) if !self.0.matches(&text) => {
                let shown = loom_journal::excerpt(&Value::from(text).to_string());
                Err(ValidationError::custom(format!("{shown} does not match \"{}\"", self.0.text)))
            }
            _ => Ok(()),
        }
    }
}
