//! Disables QuickJS's own locale-sensitive methods, which ignore their locale and options.
//!
//! The SDK replaces these methods in any script that mentions one by name. Only a script that computes the name
//! can reach what is left here, and that script must get an error instead of a wrong date or number.

use rquickjs::{Ctx, Exception, Function, Object, Result, object::Property};

const METHODS: [(&str, &str); 8] = [
    ("BigInt", "toLocaleString"),
    ("Date", "toLocaleDateString"),
    ("Date", "toLocaleString"),
    ("Date", "toLocaleTimeString"),
    ("Number", "toLocaleString"),
    ("String", "localeCompare"),
    ("String", "toLocaleLowerCase"),
    ("String", "toLocaleUpperCase"),
];

pub fn disable(ctx: &Ctx<'_>) -> Result<()> {
    for (class, method) in METHODS {
        replace(ctx, class, method)?;
    }
    Ok(())
}

fn replace(ctx: &Ctx<'_>, class: &'static str, method: &'static str) -> Result<()> {
    let refuse = move |ctx: Ctx<'_>| -> Result<()> {
        let message = format!(
            "{class}.prototype.{method} is not in this bundle, because the script never spells its name"
        );
        Err(Exception::throw_type(&ctx, &message))
    };
    let prototype: Object<'_> = ctx.globals().get::<_, Object<'_>>(class)?.get("prototype")?;
    let function = Function::new(ctx.clone(), refuse)?;
    prototype.prop(method, Property::from(function).writable().configurable())
}
