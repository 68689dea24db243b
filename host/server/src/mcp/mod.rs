//! Flows as the tools of an MCP server. This is one more client of the API, and it keeps no state.
//!
//! `app` lets a host show the views of those flows.

mod app;

use std::sync::Arc;

use loom_api::{
    ErrorCode, Result,
    operations::{Offer, Offers, Show, Start, Until, Wait},
    views::Progress,
};
use loom_journal::{Json, Status, excerpt};
use loom_manifest::Span;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
        ListResourcesResult, ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams,
        ReadResourceResponse, ReadResourceResult, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use crate::client::Client;

/// The tool that fetches the result of an earlier call. No flow can have a name that starts with `loom.`.
const RESULT_TOOL: &str = "loom.result";
/// How long a call waits for its result. This is well within the timeout of MCP clients.
const CALL_WAIT: Span = Span(20_000);

/// An MCP server. Its tools are the offered flows that its [`Client`] may start.
#[derive(Clone)]
pub struct Mcp(pub Arc<Client>);

impl Mcp {
    /// Serves one MCP client on standard input and output, until that client disconnects.
    pub async fn serve_stdio(self) -> std::result::Result<(), String> {
        let service = self
            .serve(rmcp::transport::stdio())
            .await
            .map_err(|error| format!("the MCP handshake failed: {error}"))?;
        service.waiting().await.map_err(|error| error.to_string())?;
        Ok(())
    }

    async fn offers(&self) -> std::result::Result<Vec<Offer>, ErrorData> {
        self.0.call(Offers {}).await.map_err(protocol_error)
    }

    async fn start_flow(&self, offer: &Offer, arguments: JsonObject) -> Result<Progress> {
        let input = ArgumentSchema::of(offer).flow_input(arguments)?;
        let start = Start {
            flow: offer.name.clone(),
            input: Some(Json::of(&input).raw()),
            wait: Some(CALL_WAIT),
            until: Some(Until::Parked),
            ..Start::default()
        };
        self.0.call(start).await
    }

    async fn fetch_result(&self, offers: &[Offer], arguments: JsonObject) -> Result<Progress> {
        let Some(id) = arguments.get("executionId").and_then(Value::as_str) else {
            return Err(ErrorCode::Invalid.with("give the `executionId` that the call returned"));
        };
        let flow = self.0.call(Show { id: id.into(), limit: Some(0), ..Show::default() }).await?.workflow_id;
        require_offered(offers, &flow, id)?;
        self.0
            .call(Wait { id: id.into(), wait: Some(CALL_WAIT), until: Some(Until::Parked), frame: None })
            .await
    }
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().enable_resources().build();
        capabilities.extensions = Some([(app::EXTENSION.into(), JsonObject::new())].into());
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("loom", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let offers = self.offers().await?;
        let flows_with_views = app::flows_with_views(&self.0).await.map_err(protocol_error)?;
        let mut tools = Vec::new();
        let mut has_app = false;
        for offer in offers {
            let has_view = flows_with_views.contains(&offer.name);
            let tool = flow_tool(offer);
            tools.push(if has_view { tool.with_meta(app::link_to_page()) } else { tool });
            has_app |= has_view;
        }
        tools.push(result_tool());
        if has_app {
            tools.extend(app::tools());
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(vec![app::resource()]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ReadResourceResponse, ErrorData> {
        if request.uri != app::PAGE_URI {
            let message = format!("there is no resource {:?}", excerpt(&request.uri));
            return Err(ErrorData::resource_not_found(message, None));
        }
        Ok(ReadResourceResult::new(vec![app::page()]).into())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let offers = self.offers().await?;
        let arguments = request.arguments.unwrap_or_default();
        let result = match offers.iter().find(|offer| offer.name == request.name) {
            Some(offer) => tool_result(self.start_flow(offer, arguments).await),
            None => match &*request.name {
                RESULT_TOOL => tool_result(self.fetch_result(&offers, arguments).await),
                app::SHOW_TOOL => app::show(&self.0, &offers, arguments).await.unwrap_or_else(app::refusal),
                app::ACT_TOOL => app::act(&self.0, &offers, arguments).await.unwrap_or_else(app::refusal),
                name => return Err(ErrorData::invalid_params(format!("there is no tool {name:?}"), None)),
            },
        };
        Ok(CallToolResponse::Complete(result))
    }
}

fn protocol_error(error: loom_api::Error) -> ErrorData {
    ErrorData::internal_error(error.message, None)
}

/// Hides an execution unless its flow is offered. The client may have an operator's token, but the model that uses it
/// is not an operator.
fn require_offered(offers: &[Offer], flow: &str, execution: &str) -> Result<()> {
    if offers.iter().any(|offer| offer.name == flow) {
        return Ok(());
    }
    Err(loom_engine::Error::no_execution(execution).into())
}

/// The schema of a tool's arguments. MCP requires an object, so any other input is wrapped in one.
struct ArgumentSchema {
    schema: JsonObject,
    /// True if the flow's input is the argument `input`, and false if it is the whole object.
    is_wrapped: bool,
}

impl ArgumentSchema {
    fn of(offer: &Offer) -> Self {
        let mut schema: JsonObject = match &offer.input_schema {
            Some(schema) => serde_json::from_str(schema.get()).unwrap_or_default(),
            None => JsonObject::new(),
        };
        if schema.get("type").is_some_and(|kind| kind == "object") {
            return Self { schema, is_wrapped: false };
        }
        // A `$ref` is resolved from the root of the schema, so the definitions move to the wrapper.
        let mut wrapper = JsonObject::new();
        for key in ["$schema", "$defs", "definitions"] {
            wrapper.extend(schema.remove_entry(key));
        }
        wrapper.insert("type".into(), "object".into());
        wrapper.insert("properties".into(), json!({"input": schema}));
        Self { schema: wrapper, is_wrapped: true }
    }

    fn flow_input(&self, mut arguments: JsonObject) -> Result<Value> {
        if !self.is_wrapped {
            return Ok(arguments.into());
        }
        let input = arguments.remove("input").unwrap_or_default();
        match arguments.keys().next() {
            Some(key) => {
                Err(ErrorCode::Invalid.with(format!("this tool takes only `input`, and not `{key}`")))
            }
            None => Ok(input),
        }
    }
}

fn flow_tool(offer: Offer) -> Tool {
    let schema = ArgumentSchema::of(&offer).schema;
    Tool::new_with_raw(offer.name, offer.description.map(Into::into), schema)
}

fn result_tool() -> Tool {
    let description =
        "Returns the result of an earlier call that had not finished, or what that call still waits for.";
    let schema = json!({
        "type": "object",
        "required": ["executionId"],
        "properties": {"executionId": {"type": "string"}},
    });
    Tool::new(RESULT_TOOL, description, schema.as_object().cloned().unwrap_or_default())
}

fn tool_result(progress: Result<Progress>) -> CallToolResult {
    let progress = match progress {
        Ok(progress) => progress,
        // The model sees a tool's result, but not a protocol error. So it can correct its call.
        Err(error) => return CallToolResult::error(vec![ContentBlock::text(error.message)]),
    };
    let status = progress.status;
    let json = Json::of(&Progress { parked: None, ..progress });
    let mut content = vec![ContentBlock::text(json.text())];
    if !status.is_terminal() {
        content.push(ContentBlock::text(format!(
            "The execution has not finished. Do not start it again; call `{RESULT_TOOL}` with this executionId later."
        )));
    }
    let mut result = CallToolResult::success(content);
    result.is_error = Some(matches!(status, Status::Failed | Status::Cancelled));
    result.structured_content = serde_json::from_str(json.text()).ok();
    result
}
