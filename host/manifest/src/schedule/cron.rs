//! Reading a cron pattern.
//!
//! croner does the parsing. This module adds ranges that wrap around, such as `22-2` and `FRI-MON`,
//! and says which field of a refused pattern is wrong.

use croner::{
    Cron,
    errors::CronError,
    parser::{CronParser, FixedTimeRule},
};

/// One field of a pattern.
struct Field {
    name: &'static str,
    first: u32,
    /// The value after this one is `first` again.
    last: u32,
    /// The names of its values, from `first` on.
    names: &'static [&'static str],
}

const MONTHS: &[&str] = &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: &[&str] = &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// A pattern of five fields leaves out the first. A seventh field is the year, which never wraps.
const FIELDS: [Field; 6] = [
    Field { name: "second", first: 0, last: 59, names: &[] },
    Field { name: "minute", first: 0, last: 59, names: &[] },
    Field { name: "hour", first: 0, last: 23, names: &[] },
    Field { name: "day", first: 1, last: 31, names: &[] },
    Field { name: "month", first: 1, last: 12, names: MONTHS },
    Field { name: "weekday", first: 0, last: 6, names: WEEKDAYS },
];

pub(crate) fn parse(pattern: &str) -> Result<Cron, String> {
    let refusal = |cause: String| format!("{pattern:?} is not a cron pattern: {cause}");
    let written: Vec<&str> = pattern.split_whitespace().collect();
    let skipped = match written.len() {
        5 => 1,
        6 | 7 => 0,
        1 if written[0].starts_with('@') => {
            return parse_plain(pattern)
                .map_err(|_| refusal("the names are @yearly, @monthly, @weekly, @daily and @hourly".into()));
        }
        count => {
            return Err(refusal(format!(
                "it has {count} fields; write the minute, hour, day, month and weekday, like \"30 2 * * *\""
            )));
        }
    };
    let mut unwrapped: Vec<String> = written.iter().map(|text| text.to_string()).collect();
    for (text, field) in unwrapped.iter_mut().zip(&FIELDS[skipped..]) {
        *text = field.split_wrapping_ranges(text);
    }
    parse_plain(&unwrapped.join(" ")).map_err(|error| {
        // croner does not say which field is wrong, so each is tried alone.
        let is_wrong = |place: usize| {
            let mut alone = vec!["*"; unwrapped.len()];
            alone[place] = &unwrapped[place];
            parse_plain(&alone.join(" ")).err()
        };
        for (place, field) in FIELDS[skipped..].iter().enumerate() {
            if let Some(error) = is_wrong(place) {
                return refusal(field.explain(written[place], &error));
            }
        }
        refusal(format!("its year is wrong ({error})"))
    })
}

/// Parses a pattern that has no wrapping range.
fn parse_plain(pattern: &str) -> Result<Cron, CronError> {
    CronParser::builder()
        // As in Vixie cron, only a job with a `*` or a step in its time runs in both of a repeated hour.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        // This allows a step from a single value, such as `0/15`.
        .sloppy_ranges(true)
        .build()
        .parse(pattern)
}

impl Field {
    fn split_wrapping_ranges(&self, text: &str) -> String {
        // A `+` in front of the weekdays makes both the day and the weekday count.
        let list = text.trim_start_matches('+');
        let prefix = &text[..text.len() - list.len()];
        let items: Vec<String> =
            list.split(',').map(|item| self.split_range(item).unwrap_or_else(|| item.into())).collect();
        format!("{prefix}{}", items.join(","))
    }

    /// Writes a wrapping range as two plain ones, so that `21-4/2` becomes `21-23/2,1-4/2`.
    /// Returns `None` for any other item.
    fn split_range(&self, item: &str) -> Option<String> {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (start, end) = range.split_once('-')?;
        let step = u32::from(step.parse::<u16>().ok().filter(|step| *step > 0)?);
        let start = self.value(start)?;
        let end = self.value(end)?;
        if start <= end {
            return None;
        } else if start > self.last {
            // The weekday 7 is Sunday, as 0 is.
            return (self.names == WEEKDAYS && start == 7).then(|| format!("0-{end}/{step}"));
        } else if end < self.first {
            return None;
        }
        let mut ranges = format!("{start}-{}/{step}", self.last);
        let values_before_wrap = self.last - start + 1;
        let restart = self.first + values_before_wrap.next_multiple_of(step) - values_before_wrap;
        if restart <= end {
            ranges += &format!(",{restart}-{end}/{step}");
        }
        Some(ranges)
    }

    fn value(&self, text: &str) -> Option<u32> {
        match self.names.iter().position(|name| name.eq_ignore_ascii_case(text)) {
            Some(place) => Some(self.first + place as u32),
            None => text.parse().ok(),
        }
    }

    fn explain(&self, text: &str, error: &CronError) -> String {
        let mut values = format!("{} to {}", self.first, self.last);
        if let [first, .., last] = self.names {
            values += &format!(", or {first} to {last}");
        }
        let error = error.to_string();
        format!(
            "its {} `{text}` is wrong ({}); the values are {values}",
            self.name,
            error.trim_end_matches('.')
        )
    }
}
