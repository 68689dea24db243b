//! Operations that manage deployments, stored history, keys and tokens.
//!
//! All of them require `operate`, except [`Whoami`] and [`Verify`]. A token with `operate` cannot be
//! narrowed to a tenant or a flow, so they may pass an id to the engine without `Context::locate`.

mod audit;
mod backlogs;
mod deployment;
mod doctor;
mod exports;
mod forks;
mod keys;
mod migration;
mod queues;
mod retention;
mod scoped_tokens;
mod subjects;
mod tenants;
mod tokens;

pub use audit::{Verify, VerifyExport};
pub use deployment::{
    Check, Deploy, Deployed, Deployment, DeploymentSummary, Pause, RollBack, ScheduleView, Undeploy,
};
pub use doctor::{Diagnosis, Doctor, Finding, Remedy};
pub use exports::{CreatedExecution, Export, Exported, Import};
pub use forks::{Branch, Branches, DeleteBranch, Fork, SetBranch};
pub use keys::{AbandonKeys, Rewrap, SigningKey};
pub use migration::{Migrate, MigrateAll};
pub use queues::{NodeView, QueueReport, QueueView, Queues, ResourceView, WorkerQueueView};
pub use retention::{Collect, Compact, Decision, Delete, Deleted, HoldView, RetentionReport, SetHold};
pub use scoped_tokens::{EntityName, MintToken, ScopedToken};
pub use subjects::{EraseSubject, ExportSubject, SubjectData, SubjectLog, SubjectStatus};
pub use tenants::{DeleteTenant, ListTenants, SetTenant, TenantBudget, TenantPage, TenantSource, TenantView};
pub use tokens::{CreateToken, Identity, ListTokens, RevokeToken, TokenView, Whoami};
