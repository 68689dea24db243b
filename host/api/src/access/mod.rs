//! Authentication and authorization.
//!
//! A token carries a [`Grant`], which lists the [`Action`]s that it allows and may narrow them to some
//! flows or one tenant. A [`Caller`] is the holder of a grant during one request.
//!
//! This folder decides what a grant allows. It does not look at executions: `Context::locate` applies a
//! grant to those.

mod caller;
mod grant;
mod tokens;

pub use caller::Caller;
pub use grant::{Action, Grant};
pub use tokens::{StoredToken, TokenStore, TokenText};
