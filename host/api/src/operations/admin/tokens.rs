//! Managing tokens.

use loom_engine::commands;
use loom_journal::{ExecutionId, Millis};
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
        limits: Limits;
        /// What the log records to tell the caller from others with the same name.
        identity: loom_journal::Identity,
        /// When the caller's scoped token or JWT expires.
        expires_at: Millis,
        /// The chain that the caller's scoped token is for.
        execution_id: ExecutionId,
        /// The only gates, handlers, queries and topics that the caller's scoped token is for.
        only: Vec<String>
    }

    /// A token.
    TokenView {
        /// The token's name.
        name: String,
        /// What the log records as `identity.token`. No other token has this id.
        #[serde(default)]
        id: String,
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
    const ROUTE: Route = Route::get_with_any_token("/v1/whoami").scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Identity> {
        Ok(Identity {
            name: caller.name.to_string(),
            grant: caller.grant.clone(),
            limits: context.engine.limits(),
            identity: caller.identity(),
            expires_at: caller.expires_at(),
            execution_id: caller.scoped_chain().cloned(),
            only: caller.scope().and_then(|scope| scope.only.clone()),
        })
    }
}

impl Operation for ListTokens {
    type Output = Vec<TokenView>;
    const ROUTE: Route = Route::get("/v1/tokens", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<Self::Output> {
        let mut views = Vec::new();
        for (name, stored) in context.tokens().list().await? {
            let id = stored.id().into();
            views.push(TokenView {
                name,
                id,
                grant: stored.grant,
                created_at: stored.created_at,
                token: None,
            });
        }
        Ok(views)
    }
}

impl Operation for CreateToken {
    type Output = TokenView;
    const ROUTE: Route = Route::post("/v1/tokens", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<TokenView> {
        let Self { name, grant } = self;
        grant.check().map_err(|why| ErrorCode::Invalid.with(why))?;
        commands::check_deployed(&context.engine, grant.tenant.as_deref(), &grant.flows).await?;
        let text = TokenText::generate(&name)?;
        context.tokens().add(&text, grant.clone()).await?;
        Ok(TokenView {
            name,
            id: text.id(),
            grant,
            created_at: context.engine.now(),
            token: Some(text.as_str().into()),
        })
    }
}

impl Operation for RevokeToken {
    type Output = ();
    const ROUTE: Route = Route::post("/v1/tokens/{name}/revoke", Action::Operate);

    async fn run(self, context: &Context, _: &Caller) -> Result<()> {
        context.tokens().revoke(&self.name).await
    }
}
