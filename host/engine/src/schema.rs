//! JSON Schemas for inputs, outputs and gate answers.

use std::sync::{Arc, OnceLock};

use jsonschema::{ValidationError, Validator, error::ValidationErrorKind};
use loom_journal::{Json, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protection::Marks;

/// A JSON Schema, compiled when first used. It cannot refer to a file or a URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Schema {
    text: Json,
    /// `None` accepts everything, even JSON that no `Value` can hold.
    #[serde(skip)]
    validator: Arc<OnceLock<Result<Option<Validator>, String>>>,
    #[serde(skip)]
    sensitive: Arc<OnceLock<Vec<String>>>,
}

impl Schema {
    /// Wraps a schema's text.
    pub(crate) fn new(text: Json) -> Self {
        Self { text, validator: Arc::default(), sensitive: Arc::default() }
    }

    pub(crate) fn text(&self) -> &Json {
        &self.text
    }

    /// Pointers to the fields that it marks as sensitive.
    pub(crate) fn sensitive(&self) -> &[String] {
        self.sensitive.get_or_init(|| value(&self.text).map(|schema| Marks::of(&schema)).unwrap_or_default())
    }

    fn validator(&self) -> Result<Option<&Validator>, String> {
        let compile = || match value(&self.text)? {
            Value::Bool(true) => Ok(None),
            Value::Object(keys)
                if keys.keys().all(|key| ["$schema", "title", "description"].contains(&&**key)) =>
            {
                Ok(None)
            }
            schema => jsonschema::validator_for(&schema).map(Some).map_err(|error| error.to_string()),
        };
        let validator = self.validator.get_or_init(compile).as_ref();
        validator
            .map(Option::as_ref)
            .map_err(|error| format!("its schema is not a usable JSON Schema: {error}"))
    }

    /// Checks the schema itself.
    pub(crate) fn compile(&self) -> Result<(), String> {
        self.validator().map(drop)
    }

    /// Checks `json`, which the complaint calls `what`.
    pub(crate) fn check(&self, what: &str, json: &Json) -> Result<(), String> {
        self.complain(what, json, |error| {
            let problem = error.masked_with(excerpt(&error.instance().to_string()));
            match error.instance_path().as_str() {
                "" => problem.to_string(),
                path => format!("at {}, {problem}", excerpt(path)),
            }
        })
    }

    /// Like [`check`](Self::check), but the complaint holds nothing of `json`, not even a key.
    pub(crate) fn check_quietly(&self, what: &str, json: &Json) -> Result<(), String> {
        self.complain(what, json, |error| match error.kind() {
            ValidationErrorKind::Required { property } => format!("{property} is a required property"),
            _ => format!("it fails the rule at {}", error.schema_path()),
        })
    }

    fn complain(
        &self,
        what: &str,
        json: &Json,
        describe: fn(ValidationError<'_>) -> String,
    ) -> Result<(), String> {
        let Some(validator) = self.validator()? else { return Ok(()) };
        let value =
            value(json).map_err(|error| format!("{what} cannot be checked against its schema: {error}"))?;
        validator
            .validate(&value)
            .map_err(|error| format!("{what} does not fit its schema: {}", describe(error)))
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
