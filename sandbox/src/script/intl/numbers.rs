//! Rounds decimal numbers exactly, and finds their plural categories.

use fixed_decimal::{
    CompactDecimal, Decimal, RoundingIncrement, Sign, SignedRoundingMode, UnsignedRoundingMode,
};
use icu_plurals::{PluralCategory, PluralRules};
use rquickjs::{Ctx, Function, Object, Result, function::Func};

use super::{locales, throw_range};
use crate::script::convert::object;

/// `Decimal` turns into zero if scaling or rounding takes it beyond 32,767 digits.
const MAX_DIGITS: usize = 30_000;

pub fn register(intl: &Object<'_>) -> Result<()> {
    intl.set("rounder", Func::from(rounder))?;
    intl.set("pluralRules", Func::from(plural_rules))
}

/// The least and greatest number of digits to show.
#[derive(Clone, Copy)]
struct Digits {
    min: i16,
    max: i16,
}

impl Digits {
    /// Reads a pair of options, such as `minimumFractionDigits` and `maximumFractionDigits`.
    fn from_options(options: &Object<'_>, kind: &str) -> Result<Option<Self>> {
        let Some(min) = options.get(format!("minimum{kind}Digits"))? else { return Ok(None) };
        Ok(Some(Self { min, max: options.get(format!("maximum{kind}Digits"))? }))
    }
}

/// ECMA-402's digit options, which the SDK has already checked.
struct Rounder {
    min_integer_digits: i16,
    fraction: Option<Digits>,
    significant: Option<Digits>,
    prefers_more_precision: bool,
    mode: SignedRoundingMode,
    increment: u16,
    strips_integer: bool,
}

impl Rounder {
    fn from_options(options: &Object<'_>) -> Result<Self> {
        let mode = match &*options.get::<_, String>("roundingMode")? {
            "ceil" => SignedRoundingMode::Ceil,
            "floor" => SignedRoundingMode::Floor,
            "halfCeil" => SignedRoundingMode::HalfCeil,
            "halfFloor" => SignedRoundingMode::HalfFloor,
            "expand" => SignedRoundingMode::Unsigned(UnsignedRoundingMode::Expand),
            "trunc" => SignedRoundingMode::Unsigned(UnsignedRoundingMode::Trunc),
            "halfTrunc" => SignedRoundingMode::Unsigned(UnsignedRoundingMode::HalfTrunc),
            "halfEven" => SignedRoundingMode::Unsigned(UnsignedRoundingMode::HalfEven),
            _ => SignedRoundingMode::Unsigned(UnsignedRoundingMode::HalfExpand),
        };
        Ok(Self {
            min_integer_digits: options.get("minimumIntegerDigits")?,
            fraction: Digits::from_options(options, "Fraction")?,
            significant: Digits::from_options(options, "Significant")?,
            prefers_more_precision: options.get::<_, String>("roundingPriority")? != "lessPrecision",
            mode,
            increment: options.get("roundingIncrement")?,
            strips_integer: options.get::<_, String>("trailingZeroDisplay")? == "stripIfInteger",
        })
    }

    /// Returns the significant digits if they, and not the fraction digits, decide how `number` is rounded.
    fn deciding_significant_digits(&self, number: &Decimal) -> Option<Digits> {
        let significant = self.significant?;
        let Some(fraction) = self.fraction else { return Some(significant) };
        let is_more_precise = number.nonzero_magnitude_start() - significant.max < -fraction.max;
        (is_more_precise == self.prefers_more_precision).then_some(significant)
    }

    fn round(&self, number: &mut Decimal) {
        let last_position = if let Some(digits) = self.deciding_significant_digits(number) {
            number.round_with_mode(number.nonzero_magnitude_start() - digits.max + 1, self.mode);
            number.nonzero_magnitude_start() - digits.min + 1
        } else {
            let digits = self.fraction.expect("the SDK sets one kind of digits or both");
            self.round_to_increment(number, -digits.max);
            -digits.min
        };
        number.absolute.trim_start();
        number.absolute.trim_end();
        if !self.strips_integer || number.nonzero_magnitude_end() < 0 {
            number.absolute.pad_end(last_position);
        }
        number.absolute.pad_start(self.min_integer_digits);
    }

    fn round_to_increment(&self, number: &mut Decimal, mut position: i16) {
        let mut increment = self.increment;
        while increment.is_multiple_of(10) {
            increment /= 10;
            position += 1;
        }
        let increment = match increment {
            2 => RoundingIncrement::MultiplesOf2,
            5 => RoundingIncrement::MultiplesOf5,
            25 => RoundingIncrement::MultiplesOf25,
            _ => RoundingIncrement::MultiplesOf1,
        };
        number.round_with_mode_and_increment(position, self.mode, increment);
    }
}

fn parse_decimal(ctx: &Ctx<'_>, text: &str) -> Result<Decimal> {
    match text.parse() {
        Ok(number) if text.len() <= MAX_DIGITS => Ok(number),
        _ => Err(throw_range(ctx, format_args!("Intl cannot format more than {MAX_DIGITS} digits"))),
    }
}

fn rounder<'js>(ctx: Ctx<'js>, options: Object<'js>) -> Result<Function<'js>> {
    let rounder = Rounder::from_options(&options)?;
    Function::new(ctx, move |ctx: Ctx<'_>, text: String, power_of_ten: i16| -> Result<String> {
        let mut number = parse_decimal(&ctx, &text)?;
        number.absolute.multiply_pow10(power_of_ten);
        rounder.round(&mut number);
        Ok(number.with_sign(Sign::None).to_string())
    })
}

fn category_name(category: PluralCategory) -> &'static str {
    match category {
        PluralCategory::Zero => "zero",
        PluralCategory::One => "one",
        PluralCategory::Two => "two",
        PluralCategory::Few => "few",
        PluralCategory::Many => "many",
        PluralCategory::Other => "other",
    }
}

fn plural_rules(ctx: Ctx<'_>, tag: String, is_ordinal: bool) -> Result<Object<'_>> {
    let preferences = (&locales::parse(&ctx, &tag)?).into();
    let rules = if is_ordinal {
        PluralRules::try_new_ordinal(preferences)
    } else {
        PluralRules::try_new_cardinal(preferences)
    };
    let rules = rules.map_err(|error| throw_range(&ctx, error))?;
    let categories: Vec<_> = rules.categories().map(category_name).collect();
    let select = move |ctx: Ctx<'_>, digits: String, exponent: u8| -> Result<&'static str> {
        let number = CompactDecimal::from_significand_and_exponent(parse_decimal(&ctx, &digits)?, exponent);
        Ok(category_name(rules.category_for(&number)))
    };
    Ok(object!(ctx, { "categories": categories, "select": Func::from(select) }))
}
