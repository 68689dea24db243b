//! Every request that Loom accepts. `docs/http-api.md` gives an overview.
//!
//! | Folder | Holds the operations that |
//! |---|---|
//! | `read` | read executions, and change nothing |
//! | `control` | start executions and act on them |
//! | `projections` | ask questions across executions |
//! | `views` | draw views, and act on their buttons and forms |
//! | `links` | make and follow approval links |
//! | `admin` | manage deployments, stored history, keys and tokens |
//!
//! Each folder may import those above it in the table. No operation knows which protocol called it.
//!
//! To add an operation, declare its request with `requests!` and its response with `responses!`, implement
//! [`Operation`], and add it to [`visit_all`] and to the table of routes in `docs/http-api.md`. The doc
//! comments of a request and its response become their descriptions in the OpenAPI document, and the
//! request's type name becomes its `operationId`. Generated clients depend on those names and on the names of
//! schemas, so a type that has another name in the document declares it with `#[schemars(rename)]`.

mod admin;
mod control;
mod links;
mod operation;
mod package;
mod projections;
mod read;
mod registry;
mod views;

pub use admin::*;
pub use control::*;
pub use links::*;
pub(crate) use operation::call;
pub use operation::{MAX_PAGE_SIZE, Operation, Route};
pub use package::{Module, Package};
pub use projections::*;
pub use read::*;
pub use registry::{OperationVisitor, visit_all};
pub use views::*;

pub use crate::context::waiting::Until;
