//! Managing tokens.

use loom_engine::commands;
use loom_journal::Millis;
use loom_manifest::Limits;

use crate::{
    access::{Action, Caller, Grant, TokenText},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::responses,
};

requests! {
    /// Returns the name and the grant of the token that made the request.
    Whoami {}

    /// Lists the tokens, without their secrets.
    ListTokens {}

    /// Creates a token. The response has the token's text, which cannot be retrieved later.
    CreateToken {
        /// The token's name. Logs record it as the author of what the token does.
        name: String,
        /// What the token may do.
        grant: Grant
    }

    /// Revokes a token. This takes effect at once.
    RevokeToken {
        /// The token's name.
        name: String
    }
}

responses! {
    /// The caller who made the request.
    Identity {
        /// The name of the caller's token.
        name: String,
        /// What the caller may do.
        grant: Grant,
        /// The limits that are in force.
        limits: Limits
    }

    /// A token.
    TokenView {
        /// The token's name.
        name: String,
        /// What the token may do.
        grant: Grant,
        /// When the token was created.
        created_at: Millis;
        /// The token's text. Only the response that creates the token has it.
        token: String
    }
}

impl Operation for Whoami {
    type Output = Identity;
    const ROUTE: Route = Route::get_with_any_token("/v1/whoami");

    async fn run(self, context: &Context, caller: &Caller) -> Result<Identity> {
        Ok(Identity {
            name: caller.name.to_string(),
            grant: caller.grant.clone(),
            limits: context.engine.limits(),
        })
    }
}

impl Operation for ListTokens {
    type Output = Vec<TokenView>;
    const ROUTE: Route = Route::get("/v1/tokens", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Self::Output> {
        let mut views = Vec::new();
        for (name, stored) in context.tokens().list().await? {
            views.push(TokenView { name, grant: stored.grant, created_at: stored.created_at, token: None });
        }
        Ok(views)
    }
}

impl Operation for CreateToken {
    type Output = TokenView;
    const ROUTE: Route = Route::post("/v1/tokens", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<TokenView> {
        let Self { name, grant } = self;
        if grant.actions.is_empty() {
            return Err(ErrorCode::Invalid.with("a token needs at least one action"));
        }
        let global_action =
            grant.actions.iter().find(|action| matches!(action, Action::Operate | Action::Metrics));
        if let Some(action) = global_action
            && grant.is_narrowed()
        {
            let message = format!("`{action}` covers every flow and tenant, so it cannot be narrowed");
            return Err(ErrorCode::Invalid.with(message));
        }
        if grant.actions.contains(&Action::Work) == grant.queues.is_empty() {
            return Err(
                ErrorCode::Invalid.with("the action `work` needs `queues`, and `queues` needs that action")
            );
        }
        commands::check_deployed(&context.engine, grant.tenant.as_deref(), &grant.flows).await?;
        let text = TokenText::generate(&name)?;
        context.tokens().add(&text, grant.clone()).await?;
        Ok(TokenView { name, grant, created_at: context.engine.now(), token: Some(text.as_str().into()) })
    }
}

impl Operation for RevokeToken {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/tokens/{name}/revoke", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<()> {
        context.tokens().revoke(&self.name).await
    }
}
