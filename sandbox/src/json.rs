//! JSON in and out of JavaScript. No integer is rounded: one beyond 2^53 - 1 arrives as a
//! `BigInt`, and a `BigInt` leaves as its digits.

use rquickjs::{Ctx, Error, Function, Result, Value};

const PARSE: &str = r"text => JSON.parse(text, (_, value, { source }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value)";

const STRINGIFY: &str =
    "value => JSON.stringify(value, (_, it) => typeof it === 'bigint' ? JSON.rawJSON(String(it)) : it)";

pub fn parse<'js>(ctx: &Ctx<'js>, text: &str) -> Result<Value<'js>> {
    // A reviver is slow, and only sixteen digits in a row can need one.
    if text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16) {
        ctx.eval::<Function<'_>, _>(PARSE)?.call((text,))
    } else {
        ctx.json_parse(text)
    }
}

pub fn stringify<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<String> {
    let text = match ctx.json_stringify(value.clone()) {
        // Perhaps at a `BigInt`. If not, it throws again.
        Err(Error::Exception) => {
            drop(ctx.catch());
            ctx.eval::<Function<'_>, _>(STRINGIFY)?.call((value,))?
        }
        text => text?,
    };
    text.map_or(Ok("null".into()), |text| text.to_string())
}
