//! The values in a projection's index, and their sums.

use loom_journal::{Digest, Key};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// A longer text is indexed by its start and its hash, which keeps every entry of an index small.
const MAX_TEXT_BYTES: usize = 256;
/// Sums are exact to this many decimal places.
const DECIMALS: usize = 12;
const UNITS_PER_ONE: i128 = 10_i128.pow(DECIMALS as u32);
/// Only a number of at most this size can be added up.
const LARGEST_SUMMABLE: f64 = u64::MAX as f64;
const SIGN_BIT: u64 = 1 << 63;

/// The first byte of each kind of value.
mod tag {
    pub(super) const NULL: u8 = 0;
    pub(super) const FALSE: u8 = 1;
    pub(super) const TRUE: u8 = 2;
    pub(super) const NUMBER: u8 = 3;
    pub(super) const TEXT: u8 = 4;
    /// An array or an object, by its hash.
    pub(super) const COMPOUND: u8 = 5;
    /// A subject's text, array or object, by its keyed hash.
    pub(super) const SEALED: u8 = 6;
}

/// A JSON value as bytes that sort as the values do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IndexValue(pub Vec<u8>);

/// The values from `start` up to, but not including, `end`.
pub type IndexRange = std::ops::Range<IndexValue>;

impl IndexValue {
    /// Encodes `value`. With a `secret`, only `null`, booleans and numbers can be read back or ordered.
    pub fn new(value: &Value, secret: Option<&Key>) -> Self {
        let hashed =
            |start: &[u8], bytes: &[u8]| Self([start, &Digest::of(&[bytes]).0.to_be_bytes()].concat());
        match (value, secret) {
            (Value::Null, _) => Self(vec![tag::NULL]),
            (Value::Bool(false), _) => Self(vec![tag::FALSE]),
            (Value::Bool(true), _) => Self(vec![tag::TRUE]),
            (Value::Number(number), _) => Self::of_number(number),
            (_, Some(secret)) => hashed(&[tag::SEALED], secret.hash(value.to_string().as_bytes()).as_bytes()),
            (Value::String(text), None) if text.len() <= MAX_TEXT_BYTES => {
                Self([&[tag::TEXT], text.as_bytes()].concat())
            }
            (Value::String(text), None) => {
                hashed(&[&[tag::TEXT], &text.as_bytes()[..MAX_TEXT_BYTES]].concat(), text.as_bytes())
            }
            (_, None) => hashed(&[tag::COMPOUND], value.to_string().as_bytes()),
        }
    }

    /// A number is the nearest float, followed by what that float lacks of a large integer.
    fn of_number(number: &Number) -> Self {
        // Adding zero turns -0 into 0.
        let float = number.as_f64().unwrap_or_default() + 0.0;
        let remainder = number.as_i128().map_or(0, |exact| exact - float as i128) as i16;
        let ordered = if float < 0.0 { !float.to_bits() } else { float.to_bits() | SIGN_BIT };
        Self([&[tag::NUMBER], &ordered.to_be_bytes()[..], &(remainder ^ i16::MIN).to_be_bytes()].concat())
    }

    fn as_number(&self) -> Option<(f64, i16)> {
        let (ordered, remainder) = self.0.strip_prefix(&[tag::NUMBER])?.split_first_chunk()?;
        let ordered = u64::from_be_bytes(*ordered);
        let bits = if ordered & SIGN_BIT == 0 { !ordered } else { ordered ^ SIGN_BIT };
        Some((f64::from_bits(bits), i16::from_be_bytes(remainder.try_into().ok()?) ^ i16::MIN))
    }

    /// The inverse of [`new`](Self::new). Returns `None` if the index holds only a hash.
    pub fn to_json(&self) -> Option<Value> {
        match self.0.split_first()? {
            (&tag::NULL, _) => Some(Value::Null),
            (&tag::FALSE, _) => Some(false.into()),
            (&tag::TRUE, _) => Some(true.into()),
            (&tag::NUMBER, _) => {
                let (float, remainder) = self.as_number()?;
                let integer =
                    (float.fract() == 0.0).then(|| (float as i128).saturating_add(remainder.into()));
                integer.and_then(Number::from_i128).or(Number::from_f64(float)).map(Value::Number)
            }
            (&tag::TEXT, text) if text.len() <= MAX_TEXT_BYTES => str::from_utf8(text).ok().map(Value::from),
            _ => None,
        }
    }

    /// The lowest value that is greater than this one.
    pub fn successor(&self) -> Self {
        Self([&self.0[..], &[0]].concat())
    }

    /// The range that holds only this value.
    pub fn only(&self) -> IndexRange {
        self.clone()..self.successor()
    }

    /// The range of all values of the same kind as this one.
    pub fn kind(&self) -> IndexRange {
        Self(vec![self.0[0]])..Self(vec![self.0[0] + 1])
    }

    /// The range of subjects' hashed values.
    pub fn sealed() -> IndexRange {
        Self(vec![tag::SEALED]).kind()
    }

    /// The range of all values.
    pub fn all() -> IndexRange {
        Self(Vec::new())..Self::sealed().end
    }

    /// The value in units of the last decimal place, if it can be added up. `null` adds nothing.
    fn units(&self) -> Option<i128> {
        if self.0 == [tag::NULL] {
            return Some(0);
        }
        let (float, remainder) = self.as_number().filter(|(float, _)| float.abs() <= LARGEST_SUMMABLE)?;
        if float.fract() == 0.0 {
            return Some((float as i128 + i128::from(remainder)) * UNITS_PER_ONE);
        }
        // The shortest decimal form is the number that the user wrote, which the float only approximates.
        let decimal = float.to_string();
        let (whole, fraction) = decimal.split_once('.')?;
        let digits = DECIMALS + 1;
        let fraction = &fraction[..fraction.len().min(digits)];
        let tenths: i128 = format!("{whole}{fraction:0<digits$}").parse().ok()?;
        Some((tenths + 5 * tenths.signum()) / 10)
    }
}

/// The sum of one field over some rows. Adding and removing rows never loses precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    units: i128,
    /// How many of the values are neither `null` nor a number that can be added.
    others: i64,
}

impl Sum {
    /// Adds `value` this many `times`. A negative number of times removes it.
    pub fn add(&mut self, value: &IndexValue, times: i64) {
        match value.units() {
            Some(units) => self.units = self.units.wrapping_add(units.wrapping_mul(times.into())),
            None => self.others += times,
        }
    }

    /// Adds the sum of other rows.
    pub fn merge(&mut self, other: Self) {
        self.units = self.units.wrapping_add(other.units);
        self.others += other.others;
    }

    /// The sum as a JSON number. Returns `None` if some value cannot be added.
    pub fn to_decimal(self) -> Option<String> {
        let sign = if self.units < 0 { "-" } else { "" };
        let whole = (self.units / UNITS_PER_ONE).abs();
        let fraction = format!(".{:0DECIMALS$}", (self.units % UNITS_PER_ONE).abs());
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        (self.others == 0).then(|| format!("{sign}{whole}{fraction}"))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;

    #[test]
    fn integers_keep_their_order_their_digits_and_their_sum() {
        let mut random = StdRng::seed_from_u64(1);
        let mut integers = vec![i64::MIN.into(), u64::MAX.into(), 0];
        for _ in 0..2000 {
            let integer = i128::from(random.random::<i64>() >> random.random_range(1..64));
            integers.extend([integer, integer + 1]);
        }
        integers.sort();
        let as_json = |integer: &i128| Value::Number(Number::from_i128(*integer).unwrap());
        let values = Vec::from_iter(integers.iter().map(|integer| IndexValue::new(&as_json(integer), None)));
        assert!(values.is_sorted());
        assert!(values.iter().map(IndexValue::to_json).eq(integers.iter().map(as_json).map(Some)));
        let mut sum = Sum::default();
        values.iter().for_each(|value| sum.add(value, 1));
        assert_eq!(sum.to_decimal(), Some(integers.iter().sum::<i128>().to_string()));
    }

    #[test]
    fn decimals_add_up_as_they_are_written() {
        let of = |value| IndexValue::new(&value, None);
        assert!([-1e300, -0.5, 0.0, 1e-30, 0.1, 1e300].map(|float| of(json!(float))).is_sorted());
        assert_eq!([of(json!(-0.0)), of(json!(7.0))], [of(json!(0)), of(json!(7))]);
        let mut sum = Sum::default();
        for value in
            [json!(0.1), json!(0.2), json!(0.7 + 0.1), json!(-0.8), json!(null), json!(-123_456_789.12)]
        {
            sum.add(&of(value), 1);
        }
        assert_eq!(sum.to_decimal().unwrap(), "-123456788.82");
        sum.add(&of(json!("7")), 1);
        assert_eq!(sum.to_decimal(), None);
    }
}
