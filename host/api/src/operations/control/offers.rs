//! Listing the flows that are offered as MCP tools.

use loom_engine::commands;
use loom_journal::Json;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::{Value, responses},
};

requests! {
    /// Lists the flows that are offered as MCP tools and that this token may start.
    Offers {}
}

responses! {
    /// A flow that is offered as an MCP tool.
    Offer {
        /// The flow's name.
        name: String;
        /// What the flow does.
        description: String,
        /// The JSON Schema of the flow's input.
        input_schema: Value
    }
}

impl Operation for Offers {
    type Output = Vec<Offer>;
    const ROUTE: Route = Route::get_with_any_token("/v1/offers");

    async fn run(self, context: &Context, caller: &Caller) -> Result<Vec<Offer>> {
        let release = commands::deployed(&context.engine).await?;
        let mut offers = Vec::new();
        for name in release.flows() {
            let may_start = caller.may(Action::Start) && caller.has_flow(name);
            if may_start && release.flow_spec(name).is_some_and(|spec| spec.mcp) {
                let (description, schema) = release.flow_description(name);
                offers.push(Offer {
                    name: name.into(),
                    description: description.map(Into::into),
                    input_schema: schema.map(Json::raw),
                });
            }
        }
        Ok(offers)
    }
}
