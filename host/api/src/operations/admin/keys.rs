//! Managing the signing key and the subjects' keys.

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
};

requests! {
    /// Returns the public key that verifies this node's signatures, in hex, or `null` if the node does not sign.
    SigningKey {}

    /// Wraps every subject's key with this node's first master key. Returns how many keys needed that.
    Rewrap {}

    /// Erases every subject whose key is missing. Returns how many subjects were erased.
    AbandonKeys {}
}

impl Operation for SigningKey {
    type Output = Option<String>;
    const ROUTE: Route = Route::get("/v1/keys/public", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Self::Output> {
        Ok(context.engine.keys().public_key().map(|key| key.to_string()))
    }
}

impl Operation for Rewrap {
    type Output = u64;
    const ROUTE: Route = Route::post("/v1/keys/rewrap", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<u64> {
        Ok(context.engine.keys().rewrap().await?)
    }
}

impl Operation for AbandonKeys {
    type Output = u64;
    const ROUTE: Route = Route::post("/v1/keys/abandon", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<u64> {
        Ok(loom_admin::abandon_keys(&context.engine).await?)
    }
}
