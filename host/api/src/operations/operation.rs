//! Everything that can be asked of Loom. `docs/http-api.md` is the overview.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
};

/// A request. Over HTTP its fields come from the path and the query, and for a POST from a JSON body too.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// Its answer.
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;

    /// Where it is served, and to whom.
    const ROUTE: Route;

    /// Whether it may have modules in it, and so a large body.
    const TAKES_CODE: bool = false;

    /// Carries it out. [`Api::call`] has checked the action.
    fn run(self, api: &Api, caller: &Caller) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// An operation's place in the HTTP API.
pub struct Route {
    /// Its method.
    pub method: http::Method,
    /// Its path, with `{field}` for each field that is there.
    pub path: &'static str,
    /// What a token must have. With none, any token will do.
    pub action: Option<Action>,
}

pub(crate) const fn get(path: &'static str, action: Action) -> Route {
    Route { method: http::Method::GET, path, action: Some(action) }
}

pub(crate) const fn post(path: &'static str, action: Action) -> Route {
    Route { method: http::Method::POST, path, action: Some(action) }
}

/// Declares requests. An unknown field is refused, so that a misspelt one cannot pass for a missing one.
macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident $fields:tt)*) => {
        loom_journal::documents! {
            derive(Default, serde::Deserialize, schemars::JsonSchema);
            $($(#[$doc])* #[serde(deny_unknown_fields)] $name $fields)*
        }
    };
}
pub(crate) use requests;

/// The most executions or events in one answer, and the default number of frames.
pub const PAGE: u32 = 1000;
