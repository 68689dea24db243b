//! Flows as the tools of an MCP server. It is one more client of the API, and keeps nothing itself.

use std::sync::Arc;

use loom_api::{
    ErrorCode, Result,
    operations::{Offer, Offers, Show, Start, Until, Wait},
    views::Progress,
};
use loom_journal::{Json, Status};
use loom_manifest::Span;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use crate::Client;

/// No flow's name starts so.
const RESULT: &str = "loom.result";
/// Well within the time that clients give a call.
const WAIT: Span = Span(20_000);

/// An MCP server for whatever its client may start.
#[derive(Clone)]
pub struct Mcp(pub Arc<Client>);

/// A schema for an object, as MCP wants, and whether the flow's input is the field `input` of that.
fn arguments(offer: &Offer) -> (JsonObject, bool) {
    let schema =
        offer.input_schema.as_ref().and_then(|schema| serde_json::from_str::<JsonObject>(schema.get()).ok());
    let mut schema = schema.unwrap_or_default();
    if schema.get("type").is_some_and(|kind| kind == "object") {
        return (schema, false);
    }
    // References are to the root.
    let mut outer = JsonObject::from_iter(
        ["$schema", "$defs", "definitions"].into_iter().filter_map(|key| schema.remove_entry(key)),
    );
    outer.extend([("type".into(), "object".into()), ("properties".into(), json!({"input": schema}))]);
    (outer, true)
}

fn result_tool() -> Tool {
    let description = "Gives the result of a call that had not ended, or what it still waits for.";
    let schema = json!({"type": "object", "required": ["executionId"], "properties": {"executionId": {"type": "string"}}});
    Tool::new(RESULT, description, schema.as_object().cloned().unwrap_or_default())
}

fn answer(progress: Progress) -> CallToolResult {
    let (status, progress) = (progress.status, Json::of(&Progress { parked: None, ..progress }));
    let mut content = vec![ContentBlock::text(progress.text())];
    if !status.is_terminal() {
        content.push(ContentBlock::text(format!(
            "It goes on. Do not start it again; ask `{RESULT}` for this executionId later."
        )));
    }
    let mut result = CallToolResult::success(content);
    result.is_error = Some(matches!(status, Status::Failed | Status::Cancelled));
    result.structured_content = serde_json::from_str(progress.text()).ok();
    result
}

impl Mcp {
    /// Serves one client on standard input and output, until that leaves.
    pub async fn serve_stdio(self) -> std::result::Result<(), String> {
        let session = self
            .serve(rmcp::transport::stdio())
            .await
            .map_err(|error| format!("no MCP client spoke: {error}"))?;
        session.waiting().await.map(drop).map_err(|error| error.to_string())
    }

    async fn start(&self, offer: &Offer, mut given: JsonObject) -> Result<Progress> {
        let mut input = None;
        if arguments(offer).1 {
            input = Some(given.remove("input").unwrap_or_default());
            given.keys().try_for_each(|key| {
                Err(ErrorCode::Invalid.with(format!("it takes only `input`, and not `{key}`")))
            })?;
        }
        let input = Some(Json::of(&input.unwrap_or(given.into())).raw());
        self.0
            .call(Start {
                flow: offer.name.clone(),
                input,
                wait: Some(WAIT),
                until: Some(Until::Parked),
                ..Start::default()
            })
            .await
    }

    /// Only of the flows that are offered, as the client may be an operator's while the model behind it is not.
    async fn result(&self, offers: &[Offer], given: JsonObject) -> Result<Progress> {
        let id = given.get("executionId").and_then(Value::as_str);
        let id =
            id.ok_or_else(|| ErrorCode::Invalid.with("give the `executionId` that the call returned"))?;
        let flow = self.0.call(Show { id: id.into(), limit: Some(0), ..Show::default() }).await?.workflow_id;
        if !offers.iter().any(|offer| offer.name == *flow) {
            return Err(loom_engine::Error::no_execution(id).into());
        }
        self.0.call(Wait { id: id.into(), wait: Some(WAIT), until: Some(Until::Parked), frame: None }).await
    }

    async fn offers(&self) -> std::result::Result<Vec<Offer>, ErrorData> {
        self.0.call(Offers {}).await.map_err(|error| ErrorData::internal_error(error.message, None))
    }
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("loom", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let tool = |offer: Offer| {
            let schema = arguments(&offer).0;
            Tool::new_with_raw(offer.name, offer.description.map(Into::into), schema)
        };
        Ok(ListToolsResult::with_all_items(
            self.offers().await?.into_iter().map(tool).chain([result_tool()]).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let (offers, given) = (self.offers().await?, request.arguments.unwrap_or_default());
        let progress = match offers.iter().find(|offer| offer.name == request.name) {
            Some(offer) => self.start(offer, given).await,
            None if request.name == RESULT => self.result(&offers, given).await,
            None => {
                return Err(ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None));
            }
        };
        // As a result, which the model sees and can mend.
        let refusal = |error: loom_api::Error| CallToolResult::error(vec![ContentBlock::text(error.message)]);
        Ok(CallToolResponse::Complete(progress.map_or_else(refusal, answer)))
    }
}
