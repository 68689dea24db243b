//! Finding what a view shows: an execution, or an entity that has had no request yet.

use loom_engine::{commands, tools::EntityRef};
use loom_journal::ExecutionId;
use loom_store::Row;

use crate::{
    access::Caller,
    context::Context,
    error::{ErrorCode, Result},
};

/// What a view shows.
#[derive(Clone)]
pub(super) enum Shown {
    /// The latest execution of a run.
    Execution(Box<Row>),
    /// An entity that its first request will create.
    NewEntity(EntityRef),
}

impl Shown {
    /// Finds what `id` names, if the caller may see it.
    pub(super) async fn find(context: &Context, caller: &Caller, id: &str) -> Result<Self> {
        let missing = match context.locate(caller, id).await {
            Ok(row) if row.has_successor() => {
                return Ok(Self::Execution(Box::new(context.engine.history().head_of_run(&row.id).await?)));
            }
            Ok(row) => return Ok(Self::Execution(Box::new(row))),
            Err(error) if error.code == ErrorCode::NotFound => error,
            Err(error) => return Err(error),
        };
        if let Some(entity) = entity_with_id(&ExecutionId::for_tenant(caller.tenant(), id))
            && caller.has_flow(&entity.flow)
            && caller.scope().is_none_or(|scope| scope.is_entity(&entity))
            && commands::check_entity(&context.engine, &entity).await.is_ok()
        {
            return Ok(Self::NewEntity(entity));
        }
        Err(missing)
    }

    pub(super) fn row(&self) -> Option<&Row> {
        match self {
            Self::Execution(row) => Some(row),
            Self::NewEntity(_) => None,
        }
    }

    pub(super) fn chain(&self) -> ExecutionId {
        match self {
            Self::Execution(row) => row.id.chain(),
            Self::NewEntity(entity) => entity.chain(),
        }
    }

    pub(super) fn flow(&self) -> &str {
        match self {
            Self::Execution(row) => &row.flow,
            Self::NewEntity(entity) => &entity.flow,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.row().is_some_and(Row::has_ended)
    }
}

/// The inverse of [`EntityRef::chain`], which writes a key's reserved characters as `%XX`.
fn entity_with_id(id: &ExecutionId) -> Option<EntityRef> {
    let (flow, escaped_key) = id.without_tenant().split_once(':')?;
    let mut parts = escaped_key.split('%');
    let mut key = String::from(parts.next()?);
    for part in parts {
        let (hex, rest) = part.split_at_checked(2)?;
        key.push(u8::from_str_radix(hex, 16).ok()?.into());
        key.push_str(rest);
    }
    let entity = EntityRef { tenant: id.tenant().map(String::from), flow: flow.into(), key };
    (entity.chain() == *id).then_some(entity)
}
