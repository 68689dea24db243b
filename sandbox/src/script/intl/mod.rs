//! The native functions behind `Intl`, which `guest-sdk/js/src/intl/native.d.ts` declares.
//!
//! ICU4X provides the algorithms for locales, collation, plurals, lists, segments, letter case and rounding, and
//! jiff provides the time zones. The SDK fills in the patterns for dates and numbers, which `cldr.rs` hands to it.
//! All data is compiled in, so a replay never depends on the host.

mod cldr;
mod collator;
mod locales;
mod numbers;
mod text;
mod zones;

use std::fmt::Display;

use rquickjs::{Ctx, Error, Exception, Object, Result};

pub fn register(native: &Object<'_>) -> Result<()> {
    let intl = Object::new(native.ctx().clone())?;
    cldr::register(&intl)?;
    collator::register(&intl)?;
    locales::register(&intl)?;
    numbers::register(&intl)?;
    text::register(&intl)?;
    zones::register(&intl)?;
    native.set("intl", intl)
}

fn throw_range(ctx: &Ctx<'_>, message: impl Display) -> Error {
    Exception::throw_range(ctx, &message.to_string())
}
