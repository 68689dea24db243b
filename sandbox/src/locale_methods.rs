//! Disables QuickJS's own locale-sensitive methods, which ignore their locale and options.
//!
//! The SDK replaces these methods in any script that mentions one by name. Whatever else reaches them must get an
//! error instead of a wrong date or number.

use rquickjs::{Ctx, Function, Result};

/// Replaces each method. A method of strings that is called with no locale may keep working, by code points.
const DISABLE: &str = r#"(why, allowsPlainCalls) => {
    const methods = [
        [BigInt, "toLocaleString"], [Number, "toLocaleString"],
        [Date, "toLocaleString"], [Date, "toLocaleDateString"], [Date, "toLocaleTimeString"],
        [String, "localeCompare"], [String, "toLocaleLowerCase"], [String, "toLocaleUpperCase"],
    ];
    for (const [owner, name] of methods) {
        const original = owner.prototype[name];
        owner.prototype[name] = function (...values) {
            const isPlain = owner === String && values.length <= original.length;
            if (allowsPlainCalls && isPlain) return original.apply(this, values);
            throw new TypeError(`${owner.name}.prototype.${name} ${why}`);
        };
    }
}"#;

pub fn disable_in_bundle(ctx: &Ctx<'_>) -> Result<()> {
    let why = "is not in this bundle, because the script never spells its name";
    ctx.eval::<Function<'_>, _>(DISABLE)?.call((why, false))
}

pub fn disable_in_sandbox(ctx: &Ctx<'_>) -> Result<()> {
    let why = "needs locale data, which the sandbox lacks; format the value yourself";
    ctx.eval::<Function<'_>, _>(DISABLE)?.call((why, true))
}
