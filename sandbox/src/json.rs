//! Converts JavaScript values to and from JSON, and to Rust strings.
//!
//! No integer is rounded. An integer beyond 2^53 - 1 is parsed as a `BigInt`, and a `BigInt` is written
//! as its digits.

use rquickjs::{Coerced, Ctx, Function, Object, Result, Value, function::This, object::Property};

const PARSE_WITH_BIGINTS: &str = r"text => JSON.parse(text, (_, value, { source }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value)";

pub fn parse<'js>(ctx: &Ctx<'js>, text: &str) -> Result<Value<'js>> {
    // A reviver is slow, and an integer beyond 2^53 - 1 has at least sixteen digits.
    if text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16) {
        ctx.eval::<Function<'_>, _>(PARSE_WITH_BIGINTS)?.call((text,))
    } else {
        ctx.json_parse(text)
    }
}

/// Makes `JSON.stringify` write a `BigInt` as its digits instead of throwing.
pub fn add_bigint_to_json<'js>(ctx: &Ctx<'js>) -> Result<()> {
    let raw_json: Function<'_> = ctx.globals().get::<_, Object<'_>>("JSON")?.get("rawJSON")?;
    let to_json =
        move |This(Coerced(digits)): This<Coerced<String>>| raw_json.call::<_, Value<'js>>((digits,));
    let prototype: Object<'_> = ctx.globals().get::<_, Object<'_>>("BigInt")?.get("prototype")?;
    prototype.prop("toJSON", Property::from(Function::new(ctx.clone(), to_json)?).writable().configurable())
}

/// Works like `JSON.stringify`, but writes `undefined` as `null`.
pub fn stringify<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<String> {
    match ctx.json_stringify(value)? {
        Some(text) => text.to_string(),
        None => Ok("null".into()),
    }
}

/// Works like `String(value)`, but replaces each lone surrogate with U+FFFD.
pub fn coerce_to_string(value: Value<'_>) -> Result<String> {
    let Coerced::<rquickjs::String<'_>>(string) = value.get()?;
    if let Ok(text) = string.to_string() {
        return Ok(text);
    }
    value.ctx().eval::<Function<'_>, _>("s => s.toWellFormed()")?.call((string,))
}
