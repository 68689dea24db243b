//! Authentication and authorization.
//!
//! A token carries a [`Grant`], which lists the [`Action`]s that it allows and may narrow them to some
//! flows or one tenant. A [`Caller`] is the holder of a grant during one request.
//!
//! A *scoped token* reaches one chain and its descendants. The store keeps nothing of it: the token is its own
//! encrypted claims, and is valid while its [`Maker`] is. A route refuses scoped tokens unless it opts in.
//!
//! This folder decides what a grant allows. It does not look at executions: `Context::locate` applies a
//! grant to those.

mod caller;
mod grant;
mod maker;
mod scope;
mod tokens;

pub use caller::Caller;
pub use grant::{Action, Grant};
pub use maker::Maker;
pub(crate) use scope::{Binding, Scope};
pub(crate) use tokens::{ScopedClaims, Trust};
pub use tokens::{StoredToken, TokenStore, TokenText};
