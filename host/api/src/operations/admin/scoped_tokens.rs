//! Making a token for one execution or entity.

use std::sync::Arc;

use loom_engine::{commands, tools::EntityRef};
use loom_journal::{ExecutionId, Millis};
use loom_manifest::Span;

use crate::{
    access::{Action, Binding, Caller, Grant, Scope, ScopedClaims},
    context::{Context, scope::run_of},
    error::{Error, ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::responses,
};

const DEFAULT_LIFETIME: Span = Span(3_600_000);
const MAX_LIFETIME: Span = Span(7 * 24 * 3_600_000);
const MAX_NAMES: usize = 64;

requests! {
    /// Makes a short-lived token for one execution or entity, and its descendants. It never allows more, or
    /// lasts longer, than the caller's own token.
    MintToken {
        /// The actions to allow, out of `watch`, `send`, `call`, `answer` and `cancel`.
        allow: Vec<Action>;
        /// The execution's id. Give this or `entity`. A scoped token may leave out both.
        execution: String,
        /// The entity, which need not exist yet.
        entity: EntityName,
        /// The only gates, handlers, queries and topics that the token may use. The default is all of them.
        only: Vec<String>,
        /// How long the token lasts, up to seven days. The default is an hour.
        expires: Span,
        /// Who the token is for. The log records this with whatever the token does.
        #[serde(rename = "for")]
        made_for: String,
        /// The tenant that the execution or entity belongs to. A tenant's own token may leave this out.
        tenant: String
    }

    /// Names an entity.
    EntityName {
        /// The entity's flow.
        flow: String,
        /// The entity's key.
        key: String
    }
}

responses! {
    /// A new scoped token.
    ScopedToken {
        /// The token's text.
        token: String,
        /// When the token expires.
        expires_at: Millis,
        /// The chain that the token is for.
        execution_id: ExecutionId
    }
}

impl Operation for MintToken {
    type Output = ScopedToken;
    const ROUTE: Route = Route::post_with_any_token("/v1/scoped-tokens").scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<ScopedToken> {
        let actions = narrow_actions(caller, &self.allow)?;
        let only = narrow_names(context, caller, self.only)?;
        let made_for = choose_holder(context, caller, self.made_for)?;
        let expires_at = choose_expiry(context, caller, self.expires)?;
        let tenant = caller.resolve_tenant(self.tenant)?;
        let target = match (self.execution, self.entity, caller.scope()) {
            (Some(id), None, _) => {
                Target::execution(context, caller, &ExecutionId::for_tenant(tenant.as_deref(), &id)).await?
            }
            (None, Some(EntityName { flow, key }), _) => {
                Target::entity(context, caller, EntityRef { tenant, flow, key }).await?
            }
            (None, None, Some(own)) => Target {
                chain: own.chain.clone(),
                binding: own.binding.clone(),
                flows: caller.grant.flows.clone(),
            },
            _ => return Err(invalid("give either `execution` or `entity`")),
        };
        let Target { chain, binding, flows } = target;
        let claims = ScopedClaims {
            maker: caller.maker(),
            grant: Grant { actions, flows, queues: Vec::new(), tenant: chain.tenant().map(String::from) },
            scope: Scope { chain, binding, only, checked_head: Default::default() },
            made_for,
            expires_at,
        };
        let token = context.tokens().mint(&claims).await?;
        Ok(ScopedToken { token, expires_at, execution_id: claims.scope.chain })
    }
}

/// The chain that a token is being made for.
struct Target {
    chain: ExecutionId,
    binding: Binding,
    /// Narrows the token as its maker is narrowed, if the maker does not have every descendant of the chain.
    flows: Vec<String>,
}

impl Target {
    async fn execution(context: &Context, caller: &Caller, id: &ExecutionId) -> Result<Self> {
        let row = context.locate(caller, &id.0).await?;
        let history = context.engine.history();
        history.check_is_latest_run(&row.id).await?;
        let binding = if history.outline(&row).await?.start.entity.is_some() {
            Binding::Entity { flow: row.flow.clone() }
        } else {
            let pruned = || ErrorCode::Conflict.with(format!("the start of {id} has been deleted"));
            run_of(context, &row).await?.ok_or_else(pruned)?
        };
        let root = context.store().find(&row.id.root()).await?;
        let has_descendants = root.is_some_and(|root| caller.has_flow(&root.flow));
        let flows = if has_descendants { Vec::new() } else { caller.grant.flows.clone() };
        Ok(Self { chain: row.id.chain(), binding, flows })
    }

    async fn entity(context: &Context, caller: &Caller, entity: EntityRef) -> Result<Self> {
        caller.require_flow(&entity.flow)?;
        if caller.scope().is_some_and(|scope| !scope.is_entity(&entity)) {
            return Err(loom_engine::Error::no_execution(&entity.chain().0).into());
        }
        commands::check_entity(&context.engine, &entity).await?;
        Ok(Self {
            chain: entity.chain(),
            binding: Binding::Entity { flow: entity.flow.into() },
            flows: Vec::new(),
        })
    }
}

fn narrow_actions(caller: &Caller, requested: &[Action]) -> Result<Vec<Action>> {
    const CHOICES: &str = "choose among watch, send, call, answer and cancel";
    if requested.is_empty() {
        return Err(invalid(format!("`allow` needs at least one action: {CHOICES}")));
    }
    for action in requested {
        if !Action::SCOPABLE.contains(action) {
            return Err(invalid(format!("a scoped token cannot have the action `{action}`: {CHOICES}")));
        }
        caller.require(*action)?;
    }
    Ok(Action::SCOPABLE.into_iter().filter(|action| requested.contains(action)).collect())
}

fn narrow_names(
    context: &Context,
    caller: &Caller,
    requested: Option<Vec<String>>,
) -> Result<Option<Vec<String>>> {
    let Some(names) = requested else { return Ok(caller.scope().and_then(|scope| scope.only.clone())) };
    if names.is_empty() || names.len() > MAX_NAMES {
        return Err(invalid(format!(
            "`only` must have 1 to {MAX_NAMES} names; leave it out to allow every name"
        )));
    }
    for name in &names {
        context.engine.limits().check_name("a name in `only`", name).map_err(invalid)?;
        caller.require_name(name)?;
    }
    Ok(Some(names))
}

fn choose_holder(context: &Context, caller: &Caller, requested: Option<String>) -> Result<Option<Arc<str>>> {
    let Some(holder) = requested else { return Ok(caller.made_for().map(Arc::from)) };
    // Otherwise an end user could act under any name.
    if caller.is_scoped() && caller.made_for() != Some(&holder) {
        return Err(ErrorCode::Forbidden.with("a scoped token cannot change `for`"));
    }
    context.engine.limits().check_name("`for`", &holder).map_err(invalid)?;
    Ok(Some(holder.into()))
}

fn choose_expiry(context: &Context, caller: &Caller, requested: Option<Span>) -> Result<Millis> {
    let lifetime = requested.unwrap_or(DEFAULT_LIFETIME);
    if lifetime == Span(0) || lifetime > MAX_LIFETIME {
        return Err(invalid(format!("`expires` must be more than 0 and at most {MAX_LIFETIME}")));
    }
    Ok((context.engine.now() + lifetime.0).min(caller.expires_at().unwrap_or(Millis::MAX)))
}

fn invalid(message: impl ToString) -> Error {
    ErrorCode::Invalid.with(message)
}
