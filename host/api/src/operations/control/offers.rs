use loom_engine::commands;

use crate::{
    access::{Action, Caller},
    context::Api,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::{Value, answers},
};

requests! {
    /// Lists the flows that are MCP tools, of those that the token may start.
    Offers {}
}

answers! {
    /// A flow that is an MCP tool.
    Offer {
        /// Its name.
        name: String;
        /// What it does.
        description: String,
        /// The JSON Schema of its input.
        input_schema: Value
    }
}

impl Operation for Offers {
    type Output = Vec<Offer>;
    const ROUTE: Route = Route { method: http::Method::GET, path: "/v1/offers", action: None };

    async fn run(self, api: &Api, caller: &Caller) -> Result<Vec<Offer>> {
        let (release, may_start) =
            (commands::deployed(&api.engine).await?, caller.may(Some(Action::Start)).is_ok());
        let is_offered = |name: &&str| {
            may_start && caller.has_flow(name) && release.flow_spec(name).is_some_and(|it| it.mcp)
        };
        let offer = |name: &str| {
            let (description, schema) = release.flow_description(name);
            Offer {
                name: name.into(),
                description: description.map(Into::into),
                input_schema: schema.map(|it| it.raw()),
            }
        };
        Ok(release.flows().filter(is_offered).map(offer).collect())
    }
}
