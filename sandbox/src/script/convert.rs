//! Converts the arguments and results of native functions between Rust and JavaScript.

use rquickjs::{Ctx, Error, FromJs, IntoJs, Object, Result, TypedArray, Value};

use crate::{
    json,
    loom::kernel::types::{Failure, FailureKind},
};

/// Creates a JavaScript object with the given fields.
macro_rules! object {
    ($ctx:expr, { $($key:literal: $value:expr),* $(,)? }) => {{
        let object = rquickjs::Object::new($ctx.clone())?;
        $(object.set($key, $value)?;)*
        object
    }};
}
pub(super) use object;

/// An argument of any type, converted as `String(value)` would convert it.
pub struct Text(pub String);

impl<'js> FromJs<'js> for Text {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        json::coerce_to_string(value).map(Self)
    }
}

/// A copy of a `Uint8Array`.
pub struct Bytes(pub Vec<u8>);

impl<'js> FromJs<'js> for Bytes {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let array: TypedArray<'_, u8> = value.get()?;
        // SAFETY: the bytes are copied before any JavaScript can move them.
        Ok(Self(unsafe { array.as_bytes() }.unwrap_or_default().into()))
    }
}

impl<'js> IntoJs<'js> for Bytes {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        TypedArray::new_copy(ctx.clone(), self.0)?.into_js(ctx)
    }
}

/// Reads an optional number of milliseconds. A number outside the range of `u64` saturates.
pub fn get_millis(object: &Object<'_>, key: &str) -> Result<Option<u64>> {
    Ok(object.get::<_, Option<f64>>(key)?.map(|ms| ms as u64))
}

/// Converts `failure` to the SDK's `WireFailure`.
pub fn failure_to_js<'js>(ctx: &Ctx<'js>, failure: Failure) -> Result<Object<'js>> {
    let kind = match failure.kind {
        FailureKind::Permanent => "permanent",
        FailureKind::Transient => "transient",
        FailureKind::Unknown => "unknown",
    };
    Ok(object!(ctx, {
        "code": failure.code,
        "message": failure.message,
        "data": failure.data,
        "kind": kind,
        "retryAfterMs": failure.retry_after_ms.map(|ms| ms as f64),
    }))
}

/// Reads the SDK's `WireFailure`.
pub fn failure_from_js(failure: &Object<'_>) -> Result<Failure> {
    let Text(kind) = failure.get("kind")?;
    Ok(Failure {
        code: failure.get::<_, Text>("code")?.0,
        message: failure.get::<_, Text>("message")?.0,
        data: failure.get("data")?,
        kind: match &*kind {
            "transient" => FailureKind::Transient,
            "unknown" => FailureKind::Unknown,
            _ => FailureKind::Permanent,
        },
        retry_after_ms: get_millis(failure, "retryAfterMs")?,
    })
}

/// Throws `failure` as a `WireFailure`.
pub fn throw_failure(ctx: &Ctx<'_>, failure: Failure) -> Error {
    match failure_to_js(ctx, failure) {
        Ok(object) => ctx.throw(object.into_value()),
        Err(error) => error,
    }
}
