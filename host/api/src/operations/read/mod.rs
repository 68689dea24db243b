//! Operations that read executions. They write nothing and never wake an execution.

mod change;
mod diff;
mod events;
mod list;
mod replay;
mod show;
mod stats;
mod surface;
mod transcript;
mod visible_progress;

pub use change::{Change, FieldChange, Transition};
pub use diff::{Comparison, Diff, DiffEntry};
pub use events::{EventPage, Events};
pub use list::{List, Page};
pub use replay::Replay;
pub use show::Show;
pub use stats::{Denial, FlowStats, Report, Stats, Tally};
pub(crate) use surface::read_surface;
pub use surface::{Surface, SurfaceView};
pub use transcript::{Transcript, TranscriptMessage, TranscriptPage};
pub(crate) use transcript::{is_agent, read_messages};
pub use visible_progress::VisibleProgress;
