//! Managing tokens.

use loom_engine::commands;
use loom_journal::Millis;
use loom_manifest::Limits;

use crate::{
    access::{Action, Caller, Grant, mint},
    context::Api,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, get, post, requests},
    views::answers,
};

requests! {
    /// Says what the request's own token may do.
    Whoami {}

    /// Lists the tokens.
    ListTokens {}

    /// Makes a token. Its text is in the answer, and nowhere else.
    CreateToken {
        /// What the log will call its holder.
        name: String,
        /// What it may do.
        grant: Grant
    }

    /// Revokes a token, at once.
    RevokeToken {
        /// Its name.
        name: String
    }
}

answers! {
    /// A caller.
    Identity {
        /// Their token's name.
        name: String,
        /// What they may do.
        grant: Grant,
        /// The limits in force.
        limits: Limits
    }

    /// A token.
    TokenView {
        /// Its name.
        name: String,
        /// What it may do.
        grant: Grant,
        /// When it was made.
        created_at: Millis;
        /// Its text, when it has just been made.
        token: String
    }
}

impl Operation for Whoami {
    type Output = Identity;
    const ROUTE: Route = Route { method: http::Method::GET, path: "/v1/whoami", action: None };

    async fn run(self, api: &Api, caller: &Caller) -> Result<Identity> {
        Ok(Identity {
            name: caller.name.to_string(),
            grant: caller.grant.clone(),
            limits: api.engine.limits(),
        })
    }
}

impl Operation for ListTokens {
    type Output = Vec<TokenView>;
    const ROUTE: Route = get("/v1/tokens", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Self::Output> {
        let tokens = api.tokens().await?.into_iter();
        Ok(tokens
            .map(|(name, it)| TokenView { name, grant: it.grant, created_at: it.created_at, token: None })
            .collect())
    }
}

impl Operation for CreateToken {
    type Output = TokenView;
    const ROUTE: Route = post("/v1/tokens", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<TokenView> {
        let Self { name, grant } = self;
        let sees_all =
            grant.actions.iter().find(|action| [Action::Operate, Action::Metrics].contains(action));
        if grant.actions.is_empty() {
            return Err(ErrorCode::Invalid.with("a token needs at least one action"));
        } else if let Some(action) = sees_all.filter(|_| grant.tenant.is_some() || !grant.flows.is_empty()) {
            return Err(ErrorCode::Invalid
                .with(format!("`{action}` covers every flow and tenant, so it cannot be narrowed")));
        }
        commands::check_deployed(&api.engine, grant.tenant.as_deref(), &grant.flows).await?;
        let token = mint(&name)?;
        api.add_token(&token, grant.clone()).await?;
        Ok(TokenView { name, grant, created_at: api.engine.now(), token: Some(token) })
    }
}

impl Operation for RevokeToken {
    type Output = ();
    const ROUTE: Route = post("/v1/tokens/{name}/revoke", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<()> {
        let missing = || {
            ErrorCode::NotFound.with(format!("there is no token {:?}; `loom token ls` lists them", self.name))
        };
        api.replace_token(&self.name, None).await?.then_some(()).ok_or_else(missing)
    }
}
