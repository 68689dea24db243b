use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::operation::{Operation, Route, get, post, requests},
};

requests! {
    /// Gives the public key that checks this node's signatures, in hex.
    SigningKey {}

    /// Wraps every subject's key by this node's first master key, and says how many were not.
    Rewrap {}

    /// Erases every subject whose key is missing, and says how many that is.
    AbandonKeys {}
}

impl Operation for SigningKey {
    /// None if it signs nothing.
    type Output = Option<String>;
    const ROUTE: Route = get("/v1/keys/public", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Self::Output> {
        Ok(api.engine.keys().public_key().map(|key| key.to_string()))
    }
}

impl Operation for Rewrap {
    type Output = u64;
    const ROUTE: Route = post("/v1/keys/rewrap", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<u64> {
        Ok(api.engine.keys().rewrap().await?)
    }
}

impl Operation for AbandonKeys {
    type Output = u64;
    const ROUTE: Route = post("/v1/keys/abandon", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<u64> {
        Ok(loom_admin::abandon_keys(&api.engine).await?)
    }
}
