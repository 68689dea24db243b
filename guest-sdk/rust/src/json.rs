//! Values to and from JSON text, never by way of `serde_json::Value`.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

#[track_caller]
pub(crate) fn raw<T: Serialize + ?Sized>(value: &T) -> Box<RawValue> {
    match serde_json::value::to_raw_value(value) {
        Ok(json) => json,
        Err(error) => panic!("this `{}` cannot be written as JSON: {error}", type_name::<T>()),
    }
}

#[track_caller]
pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> String {
    Box::<str>::from(raw(value)).into()
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    // The host bounds nesting, and serde's own bound is lower.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}
