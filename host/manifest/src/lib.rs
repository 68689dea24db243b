//! What `loom.toml` holds, and the checks that need only its text. `docs/manifest.md` is the reference.
//!
//! A [`Manifest`] is parsed as it is written, and then [expanded](Manifest::expand), so that models, agents and
//! MCP servers become ordinary flows and tools. Each tool's entry then becomes a [`ToolSpec`], whose
//! [`ToolKind`] says what runs it. The crate also has the [`Limits`], [`Schema`]s and [`Guard`]s that a
//! manifest sets on values.
//!
//! Deployments store these types, so their serde names are part of the storage format. Nothing here does I/O.

mod agent;
mod budget;
mod expand;
mod flow;
mod guard;
mod limits;
mod manifest;
mod model;
mod projection;
mod queueing;
mod schedule;
mod schema;
mod suggest;
mod tool;
mod units;
pub mod view;

pub use agent::{AGENT, AGENTS_MODULE, AgentSpec, Approvals};
pub use budget::BudgetSpec;
pub use flow::{FlowSpec, Retention, Upgrade, check_label};
pub use guard::{Guard, Guards};
pub use limits::{Limits, MAX_NAME, check_event};
pub use manifest::{Manifest, Source, TenantSpec, WebhookSpec};
pub use model::{ModelProvider, ModelSpec, Price};
pub use projection::{
    CheckedQuery, Comparison, FieldCondition, MAX_INDEXED_FIELDS, MAX_QUERY_LIMIT, ProjectionQuery,
    ProjectionSpec,
};
pub use queueing::{Breaker, Debounce, KeyPath, Keyed, Priority};
pub use schedule::{CatchUp, Overlap, ScheduleSpec, ScheduleTimes};
pub use schema::Schema;
pub use suggest::suggest;
pub use tool::{
    Access, AttemptPolicy, ConnectionSpec, Connections, Dir, Endpoint, KindTraits, MEMORY, MENU, OnExhausted,
    RetrySpec, SQL, SecretSpec, ToolEntry, ToolKind, ToolSpec, ValueChecks, WorkerSpec,
    add_granted_statements, built_in_tools, check_recipient, check_retry, removed_statements, tool_header,
};
pub use units::{Rate, Size, Span};
