//! The command line, declared with clap. This folder only parses arguments, and does not act on them.
//!
//! The doc comment on a command or an option is its `--help` text. `docs/cli.md` must mention every command
//! and option, and a test checks that it does.

mod admin;
mod command;
mod control;
mod filters;
mod global;
mod inspect;
mod lifecycle;
mod parsers;
mod protection;
mod resources;
mod serve;
mod start;

pub use admin::{AdminCommand, PauseArgs, TokenCommand};
pub use command::{ApiCommand, Command};
pub use control::{ControlCommand, VerdictArgs};
pub use global::{Args, DEFAULT_DATA_FOLDER};
pub use inspect::InspectCommand;
pub use lifecycle::LifecycleCommand;
pub use protection::{AuditCommand, KeyCommand, ProtectionCommand, SubjectArgs, SubjectCommand};
pub use resources::ResourceArgs;
pub use serve::ServeArgs;
pub use start::{ChatArgs, IdentityArgs, StartArgs, TimingArgs};
