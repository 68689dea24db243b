//! The command line, declared with clap. This folder only parses arguments, and does not act on them.
//!
//! The doc comment on a command or an option is its `--help` text. `docs/cli.md` must mention every command
//! and option, and a test checks that it does.

mod admin;
mod applications;
mod command;
mod control;
mod filters;
mod global;
mod inspect;
mod lifecycle;
mod links;
mod parsers;
mod projections;
mod protection;
mod requests;
mod resources;
mod schedules;
mod serve;
mod start;
mod tasks;

pub use admin::{AdminCommand, BudgetArgs, MintArgs, PauseArgs, TenantCommand, TokenCommand};
pub use applications::{ClientArgs, ClientLanguage, TestServerArgs};
pub use command::{ApiCommand, Command};
pub use control::{ControlCommand, VerdictArgs};
pub use global::{Args, DEFAULT_DATA_FOLDER};
pub use inspect::InspectCommand;
pub use lifecycle::LifecycleCommand;
pub use links::LinkCommand;
pub use projections::{Condition, ManageProjections, ProjectionCommand, QueryArgs};
pub use protection::{AuditCommand, KeyCommand, ProtectionCommand, SubjectArgs, SubjectCommand};
pub use requests::{CallArgs, RequestCommand};
pub use resources::ResourceArgs;
pub use schedules::{ScheduleCommand, ScheduleName, ScheduleSettings};
pub use serve::{AdmissionArgs, ServeArgs};
pub use start::{ChatArgs, FirstMailArgs, IdentityArgs, StartArgs, TimingArgs};
pub use tasks::{TaskCommand, TaskFailureArgs};
