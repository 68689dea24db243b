//! Server-sent events.
//!
//! A [`Subscription`] does what every stream needs: it waits for commits, passes on progress, sends heartbeats
//! and checks its token again. A [`Feed`] decides what the stream says.
//!
//! A stream reads one page from the store when its client is ready for it, and holds nothing open in
//! between. So a stalled client keeps one page in memory, until the client timeout disconnects it.

mod cursor;
mod events;
mod feed;
mod subscription;
mod surface;

pub(super) use events::events;
pub(super) use feed::{Feed, FeedPage, HEARTBEAT, message};
pub(super) use subscription::Subscription;
pub(super) use surface::surface;
