//! Durable timers.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::bindings::concurrent;
use crate::bindings::types::Timer;
use crate::executor::{Operation, impl_future};

/// Waits for `duration`, counted from the first poll. The timer is durable, so a restart does not reset it.
pub fn sleep(duration: Duration) -> Sleep {
    Sleep { timer: Timer::AfterMs(millis(duration)), operation: Operation::default() }
}

/// Waits until `time`, which may be in the past. The timer is durable.
pub fn sleep_until(time: SystemTime) -> Sleep {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Sleep { timer: Timer::AtMs(millis(since_epoch)), operation: Operation::default() }
}

/// The future that [`sleep`] and [`sleep_until`] return. It fails if the execution is cancelled.
#[must_use = "a timer starts only when awaited"]
pub struct Sleep {
    timer: Timer,
    operation: Operation,
}

impl_future!(Sleep -> (), |sleep| concurrent::sleep(sleep.timer), |_, _| Ok(()));

/// Converts `duration` to milliseconds. It rounds up, so that a wait is never shorter than requested.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn millis_round_up_and_saturate() {
        let durations = [Duration::ZERO, Duration::from_nanos(1), Duration::from_secs(1), Duration::MAX];
        assert_eq!(durations.map(millis), [0, 1, 1000, u64::MAX]);
    }
}
