//! Parsing a cron pattern.
//!
//! The croner crate does most of the work. This module adds ranges that wrap around, such as `22-2` and `FRI-MON`.
//! It also says which field of an invalid pattern is wrong.

use croner::{
    Cron,
    errors::CronError,
    parser::{CronParser, FixedTimeRule},
};

/// One field of a pattern.
struct Field {
    name: &'static str,
    /// The lowest value.
    first: u32,
    /// The highest value. A range wraps from here to `first`.
    last: u32,
    /// The names of the values, starting with the name of `first`.
    names: &'static [&'static str],
}

const MONTHS: &[&str] = &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: &[&str] = &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// A pattern of five fields has no seconds. A seventh field is the year, which never wraps and so is not listed.
const FIELDS: [Field; 6] = [
    Field { name: "second", first: 0, last: 59, names: &[] },
    Field { name: "minute", first: 0, last: 59, names: &[] },
    Field { name: "hour", first: 0, last: 23, names: &[] },
    Field { name: "day", first: 1, last: 31, names: &[] },
    Field { name: "month", first: 1, last: 12, names: MONTHS },
    Field { name: "weekday", first: 0, last: 6, names: WEEKDAYS },
];

/// Parses a pattern of five to seven fields, or a name such as `@daily`.
pub(super) fn parse(pattern: &str) -> Result<Cron, String> {
    let invalid = |cause: &str| format!("{pattern:?} is not a cron pattern: {cause}");
    let written: Vec<&str> = pattern.split_whitespace().collect();
    let fields = match written.len() {
        5 => &FIELDS[1..],
        6 | 7 => &FIELDS[..],
        1 if written[0].starts_with('@') => {
            return parse_plain(pattern)
                .map_err(|_| invalid("the known names are @yearly, @monthly, @weekly, @daily and @hourly"));
        }
        count => {
            return Err(invalid(&format!(
                "it has {count} fields; write the minute, hour, day, month and weekday, like \"30 2 * * *\""
            )));
        }
    };
    let mut unwrapped: Vec<String> = written.iter().map(|text| text.to_string()).collect();
    for (text, field) in unwrapped.iter_mut().zip(fields) {
        *text = field.split_wrapping_ranges(text);
    }
    let error = match parse_plain(&unwrapped.join(" ")) {
        Ok(cron) => return Ok(cron),
        Err(error) => error,
    };

    // croner does not say which field is wrong, so each field is parsed alone, with `*` in the other fields.
    for (index, field) in fields.iter().enumerate() {
        let mut alone = vec!["*"; unwrapped.len()];
        alone[index] = &unwrapped[index];
        if let Err(error) = parse_plain(&alone.join(" ")) {
            return Err(invalid(&field.explain(written[index], &error)));
        }
    }
    Err(invalid(&format!("its year is wrong ({error})")))
}

/// Parses a pattern that has no wrapping range.
fn parse_plain(pattern: &str) -> Result<Cron, CronError> {
    CronParser::builder()
        // When clocks go back, an hour repeats. As in Vixie cron, a pattern matches again in the repeated hour
        // only if its time has a `*` or a step.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        // This allows a step from a single value, such as `0/15`.
        .sloppy_ranges(true)
        .build()
        .parse(pattern)
}

impl Field {
    /// Rewrites the `text` of this field so that none of its ranges wraps.
    fn split_wrapping_ranges(&self, text: &str) -> String {
        // A `+` in front of the weekdays means that both the day and the weekday must match.
        let list = text.trim_start_matches('+');
        let prefix = &text[..text.len() - list.len()];
        let items: Vec<String> =
            list.split(',').map(|item| self.split_range(item).unwrap_or_else(|| item.into())).collect();
        format!("{prefix}{}", items.join(","))
    }

    /// Rewrites a wrapping range as two plain ranges, so that `21-4/2` becomes `21-23/2,1-4/2`.
    /// Returns `None` if `item` is not a wrapping range.
    fn split_range(&self, item: &str) -> Option<String> {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (start, end) = range.split_once('-')?;
        let step = u32::from(step.parse::<u16>().ok().filter(|step| *step > 0)?);
        let start = self.parse_value(start)?;
        let end = self.parse_value(end)?;
        if start <= end {
            return None;
        }
        if start > self.last {
            // The weekday 7 is Sunday, as 0 is.
            return (self.names == WEEKDAYS && start == 7).then(|| format!("0-{end}/{step}"));
        }
        if end < self.first {
            return None;
        }
        let mut ranges = format!("{start}-{}/{step}", self.last);
        // The step keeps counting across the wrap, so the second range may begin after `first`.
        let values_before_wrap = self.last - start + 1;
        let restart = self.first + values_before_wrap.next_multiple_of(step) - values_before_wrap;
        if restart <= end {
            ranges += &format!(",{restart}-{end}/{step}");
        }
        Some(ranges)
    }

    /// Parses a number, or a name such as `JAN`.
    fn parse_value(&self, text: &str) -> Option<u32> {
        match self.names.iter().position(|name| name.eq_ignore_ascii_case(text)) {
            Some(index) => Some(self.first + index as u32),
            None => text.parse().ok(),
        }
    }

    /// Says why `text` is not valid in this field.
    fn explain(&self, text: &str, error: &CronError) -> String {
        let mut values = format!("{} to {}", self.first, self.last);
        if let [first, .., last] = self.names {
            values += &format!(", or {first} to {last}");
        }
        let error = error.to_string();
        format!(
            "its {} `{text}` is wrong ({}); the allowed values are {values}",
            self.name,
            error.trim_end_matches('.')
        )
    }
}
