//! What an operation is, and how one is called.

use http::Method;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
};

/// The most executions, events or other items in one response. It is also the default number of frames.
pub const MAX_PAGE_SIZE: u32 = 1000;

/// A request. Over HTTP its fields come from the path and the query, and for a POST also from a JSON body.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// The response.
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;

    /// Where the operation is served, and who may call it.
    const ROUTE: Route;

    /// True if the request may contain modules, and so may have a large body.
    const TAKES_CODE: bool = false;

    /// Runs the operation. This does not check the route's action: [`Api::call`](crate::Api::call) does.
    fn run(self, context: &Context, caller: &Caller) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// An operation's route in the HTTP API.
pub struct Route {
    /// The HTTP method.
    pub method: Method,
    /// The path. Each `{name}` in it stands for the request's field of that name.
    pub path: &'static str,
    /// The action that a token must have. If this is `None`, any valid token may call the operation.
    pub action: Option<Action>,
    /// True if a scoped token may call the operation.
    pub takes_scoped: bool,
}

impl Route {
    pub(super) const fn get(path: &'static str, action: Action) -> Self {
        Self { method: Method::GET, path, action: Some(action), takes_scoped: false }
    }

    pub(super) const fn get_with_any_token(path: &'static str) -> Self {
        Self { method: Method::GET, path, action: None, takes_scoped: false }
    }

    pub(super) const fn post(path: &'static str, action: Action) -> Self {
        Self { method: Method::POST, path, action: Some(action), takes_scoped: false }
    }

    pub(super) const fn post_with_any_token(path: &'static str) -> Self {
        Self { method: Method::POST, path, action: None, takes_scoped: false }
    }

    /// Lets scoped tokens call the operation. It must then find every execution through `Context::locate`, and
    /// pass the name of every gate, handler and topic to [`Caller::require_name`].
    pub(super) const fn scoped(mut self) -> Self {
        self.takes_scoped = true;
        self
    }
}

/// Checks the caller's action, runs the operation, and redacts any error for that caller.
pub(crate) async fn call<O: Operation>(
    context: &Context,
    caller: &Caller,
    operation: O,
) -> Result<O::Output> {
    caller.require_route(O::ROUTE.action, O::ROUTE.takes_scoped)?;
    operation.run(context, caller).await.map_err(|error| caller.redact(error))
}

/// Declares request structs. The fields after a `;` are optional: see [`loom_journal::documents`].
///
/// A request refuses unknown fields, so that a misspelt field is not mistaken for a missing one.
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident $fields:tt)*) => {
        loom_journal::documents! {
            derive(Default, serde::Deserialize, schemars::JsonSchema);
            $($(#[$doc])* #[serde(deny_unknown_fields)] $name $fields)*
        }
    };
}
pub(super) use requests;
