//! Skipping time on a test server.
//!
//! A [`TestClock`] runs at the speed of the machine's clock, so polls and timeouts work as usual. A skip moves it
//! from one due time to the next, and lets the engine finish what is due at each. This folder knows nothing about HTTP.

mod clock;
mod skip;

pub use clock::TestClock;
pub(crate) use skip::{advance, advance_to_next_timer};
