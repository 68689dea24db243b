//! Values to and from JSON text, never by way of `serde_json::Value`.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::spelling::Checked;
use crate::{Failure, Result, finite};

/// Fails with `loom.invalid` if JSON cannot hold `value`.
pub(crate) fn try_raw<T: Serialize + ?Sized>(value: &T) -> Result<Box<RawValue>> {
    let written = serde_json::value::to_raw_value(value).and_then(|json| {
        // Only a value with a `null` in it needs the second pass.
        if json.get().contains("null") {
            finite::check(value)?;
        }
        Ok(json)
    });
    written.map_err(|error| {
        Failure::invalid(format!("this `{}` cannot be written as JSON: {error}", type_name::<T>()))
    })
}

pub(crate) fn try_encode(value: &(impl Serialize + ?Sized)) -> Result<String> {
    try_raw(value).map(|json| Box::<str>::from(json).into())
}

/// Panics if JSON cannot hold `value`.
#[track_caller]
pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> String {
    match try_encode(value) {
        Ok(json) => json,
        Err(failure) => panic!("{}", failure.message),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    // The host bounds nesting, and serde's own bound is lower.
    reader.disable_recursion_limit();
    T::deserialize(Checked::new(&mut reader))
}
