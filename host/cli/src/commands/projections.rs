//! The commands that query and manage projections.

use std::collections::BTreeMap;

use loom_api::operations as ops;
use serde_json::Value;

use super::context::CommandContext;
use crate::{
    args::{Condition, ManageProjections, ProjectionCommand, QueryArgs},
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(context: &CommandContext, command: ProjectionCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = context;
    match command {
        ProjectionCommand::Query(args) => {
            let query = query_of(args)?;
            printer.query_result(&query, &client.call(query.clone()).await?)?;
        }
        ProjectionCommand::Projection(command) => {
            if let ManageProjections::Rebuild { name } = command {
                client.call(ops::RebuildProjection { name }).await?;
            }
            printer.projections(&client.call(ops::ListProjections {}).await?.projections)?;
        }
    }
    Ok(ExitStatus::Success)
}

fn query_of(args: QueryArgs) -> CommandResult<ops::Query> {
    let QueryArgs { name, conditions, sort, limit, cursor, group_by, sum, count, execution, tenant } = args;
    let mut filter = BTreeMap::<String, Value>::new();
    for Condition { field, comparison, value } in conditions {
        let comparisons = filter.entry(field.clone()).or_default();
        if comparisons.get(comparison).is_some() {
            return Err(format!(
                "--where compares `{field}` twice in the same way; give each comparison once"
            )
            .into());
        }
        comparisons[comparison] = value;
    }
    Ok(ops::Query {
        name,
        filter: Some(filter),
        sort,
        limit,
        cursor,
        group_by,
        sum: Some(sum),
        count: Some(count),
        execution,
        tenant,
    })
}
