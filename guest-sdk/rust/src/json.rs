//! Converts values directly to and from JSON text, without going through `serde_json::Value`.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::key_check::KeyChecker;
use crate::{Failure, Result, float_check};

/// Encodes `value`. Fails with `loom.invalid` if JSON cannot represent it.
pub(crate) fn try_raw<T: Serialize + ?Sized>(value: &T) -> Result<Box<RawValue>> {
    let written = serde_json::value::to_raw_value(value).and_then(|json| {
        // NaN and infinity are written as `null`, so JSON without a `null` needs no second pass.
        if json.get().contains("null") {
            float_check::check(value)?;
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

/// Encodes `value`. Panics if JSON cannot represent it.
#[track_caller]
pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    match try_raw(value) {
        Ok(json) => json,
        Err(failure) => panic!("{}", failure.message),
    }
}

/// Like [`raw`], but returns a string.
#[track_caller]
pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> String {
    Box::<str>::from(raw(value)).into()
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    // The host already limits nesting. serde's limit is lower, and would reject values that the host allows.
    reader.disable_recursion_limit();
    T::deserialize(KeyChecker::new(&mut reader))
}
