//! Everything that can be asked of Loom. `docs/http-api.md` is the overview.

mod acting;
mod agents;
mod branching;
mod deploying;
mod diff;
mod incidents;
mod lifecycle;
mod protection;
mod reading;
mod starting;
mod stats;
mod tokens;

pub use acting::*;
pub use agents::*;
pub use branching::*;
pub use deploying::*;
pub use diff::*;
pub use incidents::*;
pub use lifecycle::*;
pub use protection::*;
pub use reading::*;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
pub use starting::*;
pub use stats::*;
pub use tokens::*;

use crate::{Action, Api, Caller, Result};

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

const fn get(path: &'static str, action: Action) -> Route {
    Route { method: http::Method::GET, path, action: Some(action) }
}

const fn post(path: &'static str, action: Action) -> Route {
    Route { method: http::Method::POST, path, action: Some(action) }
}

/// Something done with each type of operation.
pub(crate) trait Visitor {
    fn visit<O: Operation>(&mut self);
}

pub(crate) fn visit_all(visitor: &mut impl Visitor) {
    macro_rules! each {
        ($($operation:ty),*) => { $(visitor.visit::<$operation>();)* };
    }
    each!(Start, Run, Wait, Recover, Resume, AnswerByKey, SendMessage, Cancel, Resolve, Retry);
    each!(List, Show, Change, Events, Surface, Replay, Stats, Doctor, RetryAll, CancelAll, ResolveAll);
    each!(Deployed, Deploy, Check, RollBack, Undeploy, Pause, Whoami, ListTokens, CreateToken, RevokeToken);
    each!(Transcript, Offers);
    each!(Compact, SetHold, Delete, Collect, Export, Import);
    each!(Fork, Diff, Branches, SetBranch, DeleteBranch, Migrate, MigrateAll);
    each!(ExportSubject, SubjectStatus, EraseSubject, Verify, VerifyExport, SigningKey, Rewrap, AbandonKeys);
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
use requests;

/// Declares answers.
macro_rules! answers {
    ($($documents:tt)*) => {
        loom_journal::documents! { derive(serde::Deserialize, schemars::JsonSchema); $($documents)* }
    };
}
pub(crate) use answers;

/// A user's JSON, which is `null` if they gave none.
fn json(value: Option<crate::views::Value>) -> loom_journal::Json {
    value.map_or_else(loom_journal::Json::null, Into::into)
}
