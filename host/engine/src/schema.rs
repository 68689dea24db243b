//! JSON Schemas for inputs and gate answers.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use loom_journal::{Json, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A schema, compiled when first used. It cannot refer to a file or a URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Schema {
    text: Json,
    #[serde(skip)]
    validator: Arc<OnceLock<Result<Validator, String>>>,
}

impl Schema {
    pub(crate) fn new(text: Json) -> Self {
        Self { text, validator: Arc::default() }
    }

    pub(crate) fn compile(&self) -> Result<&Validator, String> {
        let compile = || jsonschema::validator_for(&value(&self.text)?).map_err(|error| error.to_string());
        let validator = self.validator.get_or_init(compile).as_ref();
        validator.map_err(|error| format!("its schema is not a usable JSON Schema: {error}"))
    }

    /// Checks `json`, which is within the nesting limit.
    pub(crate) fn check(&self, what: &str, json: &Json) -> Result<(), String> {
        let value =
            value(json).map_err(|error| format!("{what} cannot be checked against its schema: {error}"))?;
        let describe = |error: jsonschema::ValidationError<'_>| {
            let problem = error.masked_with(excerpt(&error.instance().to_string())).to_string();
            match error.instance_path().as_str() {
                "" => problem,
                path => format!("at {}, {problem}", excerpt(path)),
            }
        };
        let validator = self.compile()?;
        validator
            .validate(&value)
            .map_err(|error| format!("{what} does not fit its schema: {}", describe(error)))
    }
}

fn value(json: &Json) -> Result<Value, String> {
    // serde_json's own depth limit is one short of `limits.nesting`.
    const STACK_SAFE: usize = 256;
    if json.depth() > STACK_SAFE {
        return Err(format!("it nests more than {STACK_SAFE} deep"));
    }
    let mut parser = serde_json::Deserializer::from_str(json.text());
    parser.disable_recursion_limit();
    Value::deserialize(&mut parser).map_err(|error| error.to_string())
}
