//! Making requests of executions and entities.

use loom_engine::{
    commands::{self, CallOptions},
    tools::{Callee, EntityRef, OutgoingRequest},
};
use loom_manifest::Span;

use super::commands::locate_chain;
use crate::{
    access::{Action, Caller},
    context::{
        Context,
        waiting::{MAX_WAIT, while_serving},
    },
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::{FailureView, Reply, ReplyStatus, Value, json_or_null},
};

const DEFAULT_WAIT: Span = Span(30_000);

requests! {
    /// Makes a request of an execution's chain, and returns the reply of its handler.
    Call {
        /// The execution's id.
        id: String,
        /// The handler's name.
        name: String;
        /// The handler's input. The default is `null`.
        payload: Value,
        /// Makes the request safe to repeat: a repeat gets the first reply. By default Loom generates one.
        request_id: String,
        /// How long to wait for the reply, up to five minutes. The default is 30 seconds.
        wait: Span
    }

    /// Runs a handler or a query of an entity. The first request to a handler creates the entity.
    CallEntity {
        /// The entity's flow.
        flow: String,
        /// The entity's key.
        key: String,
        /// The name of the handler or the query.
        name: String;
        /// Its input. The default is `null`.
        payload: Value,
        /// Makes the request safe to repeat: a repeat gets the first reply. By default Loom generates one.
        request_id: String,
        /// How long to wait for the reply, up to five minutes. The default is 30 seconds.
        wait: Span,
        /// The tenant that the entity belongs to. A tenant's own token may leave this out.
        tenant: String
    }
}

pub(super) fn call_options(
    context: &Context,
    caller: &Caller,
    request_id: Option<String>,
    wait: Option<Span>,
) -> Result<CallOptions> {
    if wait == Some(Span(0)) {
        return Err(
            ErrorCode::Invalid.with("a request runs only while its caller waits, so `wait` cannot be 0")
        );
    }
    Ok(CallOptions {
        id: request_id.unwrap_or_else(|| context.engine.clock().entropy().to_string()).into(),
        wait: wait.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT),
        by: caller.by(),
        reveals: caller.may(Action::Reveal),
    })
}

async fn call(
    context: &Context,
    caller: &Caller,
    request: OutgoingRequest,
    mut options: CallOptions,
) -> Result<Reply> {
    let request_id = options.id;
    options.id = caller.own_id(&request_id).into();
    let result =
        while_serving(context, &request.chain(), commands::call(&context.engine, &request, &options))
            .await??;
    let mut reply = Reply::new(request_id, options.wait, result);
    if caller.is_scoped() && reply.status == ReplyStatus::Failed {
        reply.error = reply.error.map(FailureView::for_end_user);
    }
    Ok(reply)
}

impl Operation for Call {
    type Output = Reply;
    const ROUTE: Route = Route::post("/v1/executions/{id}/requests", Action::Call).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Reply> {
        caller.require_name(&self.name)?;
        let id = locate_chain(context, caller, &self.id).await?;
        let name = self.name.into();
        let request =
            OutgoingRequest { callee: Callee::Execution(id), name, payload: json_or_null(self.payload) };
        call(context, caller, request, call_options(context, caller, self.request_id, self.wait)?).await
    }
}

impl Operation for CallEntity {
    type Output = Reply;
    const ROUTE: Route = Route::post("/v1/entities/{flow}/{key}/{name}", Action::Call).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<Reply> {
        caller.require_flow(&self.flow)?;
        caller.require_name(&self.name)?;
        let entity =
            EntityRef { tenant: caller.resolve_tenant(self.tenant)?, flow: self.flow, key: self.key };
        if caller.scope().is_some_and(|scope| !scope.is_entity(&entity)) {
            return Err(loom_engine::Error::no_execution(&entity.chain().0).into());
        }
        let payload = json_or_null(self.payload);
        let request = OutgoingRequest { callee: Callee::Entity(entity), name: self.name.into(), payload };
        call(context, caller, request, call_options(context, caller, self.request_id, self.wait)?).await
    }
}
