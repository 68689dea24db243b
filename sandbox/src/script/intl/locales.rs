//! Parses, canonicalises and expands language tags.

use icu_locale::{Locale, LocaleCanonicalizer, LocaleDirectionality, LocaleExpander};
use rquickjs::{Ctx, Object, Result, function::Func};

use super::throw_range;
use crate::script::convert::Text;

pub fn register(intl: &Object<'_>) -> Result<()> {
    intl.set("canonicalize", Func::from(canonicalize))?;
    intl.set("maximize", Func::from(maximize))?;
    intl.set("minimize", Func::from(minimize))?;
    intl.set("isRightToLeft", Func::from(is_right_to_left))
}

pub(super) fn parse(ctx: &Ctx<'_>, tag: &str) -> Result<Locale> {
    tag.parse().map_err(|_| throw_range(ctx, format_args!("Invalid language tag: {tag}")))
}

fn canonicalize(ctx: Ctx<'_>, Text(tag): Text) -> Result<String> {
    let mut locale = parse(&ctx, &tag)?;
    LocaleCanonicalizer::new_extended().canonicalize(&mut locale);
    Ok(locale.to_string())
}

fn maximize(ctx: Ctx<'_>, tag: String) -> Result<String> {
    let mut locale = parse(&ctx, &tag)?;
    LocaleExpander::new_extended().maximize(&mut locale.id);
    Ok(locale.to_string())
}

fn minimize(ctx: Ctx<'_>, tag: String) -> Result<String> {
    let mut locale = parse(&ctx, &tag)?;
    LocaleExpander::new_extended().minimize(&mut locale.id);
    Ok(locale.to_string())
}

fn is_right_to_left(ctx: Ctx<'_>, tag: String) -> Result<bool> {
    Ok(LocaleDirectionality::new_extended().is_right_to_left(&parse(&ctx, &tag)?.id))
}
