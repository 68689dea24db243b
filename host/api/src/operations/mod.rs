//! Everything that can be asked of Loom. `docs/http-api.md` is the overview.

pub(crate) mod admin;
pub(crate) mod control;
pub(crate) mod operation;
pub(crate) mod package;
pub(crate) mod read;
mod registry;

pub use admin::*;
pub use control::*;
pub use operation::{Operation, PAGE, Route};
pub use package::{Module, Package};
pub use read::*;
pub use registry::{Visitor, visit_all};

pub use crate::context::waiting::Until;
