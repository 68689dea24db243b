//! Compares strings in a locale's order.

use icu_collator::{
    Collator, CollatorPreferences,
    options::{AlternateHandling, CaseLevel, CollatorOptions, Strength},
    provider::{Baked, CollationMetadataV1},
};
use icu_provider::prelude::*;
use rquickjs::{CString, Ctx, Object, Result, function::Func};

use super::{locales, throw_range};
use crate::script::convert::object;

pub fn register(intl: &Object<'_>) -> Result<()> {
    intl.set("collator", Func::from(collator))?;
    intl.set("hasCollation", Func::from(has_collation))
}

/// The keywords of `tag` carry the collation, the numeric ordering and the order of upper and lower case.
fn collator(
    ctx: Ctx<'_>,
    tag: String,
    sensitivity: String,
    ignores_punctuation: Option<bool>,
) -> Result<Object<'_>> {
    let mut options = CollatorOptions::default();
    options.strength = Some(match &*sensitivity {
        "base" | "case" => Strength::Primary,
        "accent" => Strength::Secondary,
        _ => Strength::Tertiary,
    });
    options.case_level = (sensitivity == "case").then_some(CaseLevel::On);
    options.alternate_handling = match ignores_punctuation {
        Some(true) => Some(AlternateHandling::Shifted),
        Some(false) => Some(AlternateHandling::NonIgnorable),
        None => None,
    };
    let preferences = CollatorPreferences::from(&locales::parse(&ctx, &tag)?);
    let collator = Collator::try_new(preferences, options).map_err(|error| throw_range(&ctx, error))?;
    let resolved = collator.resolved_options();
    // A `CString` borrows an ASCII string without copying it.
    let compare = move |left: CString<'_>, right: CString<'_>| {
        collator.compare_utf8(left.as_bytes(), right.as_bytes()) as i32
    };
    Ok(object!(ctx, {
        "compare": Func::from(compare),
        "caseFirst": resolved.case_first.as_str(),
        "ignorePunctuation": resolved.alternate_handling == AlternateHandling::Shifted,
    }))
}

/// ICU4X falls back to the default order for a collation that it lacks, so the SDK asks first.
fn has_collation(ctx: Ctx<'_>, tag: String, collation: String) -> Result<bool> {
    let preferences = CollatorPreferences::from(&locales::parse(&ctx, &tag)?);
    let locale = CollationMetadataV1::make_locale(preferences.locale_preferences);
    let Ok(attributes) = DataMarkerAttributes::try_from_str(&collation) else { return Ok(false) };
    let id = DataIdentifierBorrowed::for_marker_attributes_and_locale(attributes, &locale);
    Ok(DataProvider::<CollationMetadataV1>::load(&Baked, DataRequest { id, ..Default::default() }).is_ok())
}
