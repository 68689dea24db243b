//! JSON and text in and out of JavaScript. No integer is rounded: one beyond 2^53 - 1 arrives as a
//! `BigInt`, and a `BigInt` leaves as its digits.

use rquickjs::{Coerced, Ctx, Function, Object, Result, Value, function::This, object::Property};

const PARSE: &str = r"text => JSON.parse(text, (_, value, { source }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value)";

pub fn parse<'js>(ctx: &Ctx<'js>, text: &str) -> Result<Value<'js>> {
    // A reviver is slow, and only sixteen digits in a row can need one.
    if text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16) {
        ctx.eval::<Function<'_>, _>(PARSE)?.call((text,))
    } else {
        ctx.json_parse(text)
    }
}

/// Makes `JSON.stringify` write a `BigInt` as its digits, where it would throw.
pub fn write_big_integers<'js>(ctx: &Ctx<'js>) -> Result<()> {
    let raw: Function<'_> = ctx.globals().get::<_, Object<'_>>("JSON")?.get("rawJSON")?;
    let digits = move |This(Coerced(digits)): This<Coerced<String>>| raw.call::<_, Value<'js>>((digits,));
    let prototype: Object<'_> = ctx.globals().get::<_, Object<'_>>("BigInt")?.get("prototype")?;
    prototype.prop("toJSON", Property::from(Function::new(ctx.clone(), digits)?).writable().configurable())
}

pub fn stringify<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<String> {
    ctx.json_stringify(value)?.map_or(Ok("null".into()), |text| text.to_string())
}

/// `String(value)`, with any half of a surrogate pair replaced.
pub fn text(value: Value<'_>) -> Result<String> {
    let Coerced::<rquickjs::String<'_>>(string) = value.get()?;
    string
        .to_string()
        .or_else(|_| value.ctx().eval::<Function<'_>, _>("s => s.toWellFormed()")?.call((string,)))
}
