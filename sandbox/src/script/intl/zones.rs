//! Looks up UTC offsets in the time zone database that jiff bundles.

use jiff::{Timestamp, tz::TimeZoneDatabase};
use rquickjs::{Ctx, Object, Result, function::Func};

use crate::script::convert::{Text, object};

/// The Gregorian calendar repeats every 400 years, and so do a zone's final rules.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;

pub fn register(intl: &Object<'_>) -> Result<()> {
    intl.set("timeZone", Func::from(time_zone))
}

fn time_zone<'js>(ctx: Ctx<'js>, Text(name): Text) -> Result<Option<Object<'js>>> {
    let Ok(zone) = TimeZoneDatabase::bundled().get(&name) else { return Ok(None) };
    let Some(id) = zone.iana_name().map(str::to_owned) else { return Ok(None) };
    let offset_at = move |ctx: Ctx<'js>, ms: f64| -> Result<Object<'js>> {
        let info = zone.to_offset_info(equivalent_timestamp(ms));
        Ok(object!(ctx, { "seconds": info.offset().seconds(), "isDaylight": info.dst().is_dst() }))
    };
    Ok(Some(object!(ctx, { "id": id, "offsetAt": Func::from(offset_at) })))
}

/// Returns a time that has the same offset as `ms`. A `Date` has a wider range than jiff's years -9999 to 9999.
fn equivalent_timestamp(ms: f64) -> Timestamp {
    let mut seconds = (ms / 1000.0).floor() as i64;
    if seconds > Timestamp::MAX.as_second() {
        seconds = CYCLE_SECONDS + seconds % CYCLE_SECONDS;
    }
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MIN)
}
