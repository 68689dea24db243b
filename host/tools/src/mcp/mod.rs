//! The tools of MCP servers, which Loom reaches through the broker.
//!
//! Each attempt opens an MCP session of its own, so nothing is kept between steps. No request is ever sent again,
//! except by another attempt. The `rmcp` crate speaks the protocol, and `http_client.rs` carries its messages.

mod http_client;

use std::sync::Arc;

use async_trait::async_trait;
use http_client::HttpClient;
use loom_egress::{Broker, GrantedCall};
use loom_engine::{
    attempt::{Report, Runner},
    tools::{AttemptProvider, Provider},
};
use loom_journal::{Failure, Json, code};
use loom_manifest::{ToolKind, ToolSpec};
use rmcp::{
    ServiceError,
    model::{
        CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
        ProtocolVersion, Tool,
    },
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig},
};
use serde_json::json;

use crate::endpoint;

/// The code of a failure that the server or its tool reported.
const SERVER_ERROR: &str = "mcp.error";

#[derive(Default)]
pub(crate) struct McpTool {
    broker: Broker,
}

impl Provider for McpTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::McpCall(_) | ToolKind::McpList(..))
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        endpoint::check(spec)
    }
}

#[async_trait]
impl AttemptProvider for McpTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let grant = self.broker.grant(spec)?;
        Ok(Box::new(|call| Box::pin(run(GrantedCall::new(call, grant)))))
    }
}

async fn run(attempt: GrantedCall) -> Report {
    if let Err(failure) = attempt.check_input() {
        return Report::Interrupted(failure);
    }
    let call = attempt.call.clone();
    let Ok(arguments) = serde_json::from_str::<Option<_>>(call.input.text()) else {
        return Report::Interrupted(Failure::permanent(
            code::INVALID,
            "the input of an MCP tool must be an object",
        ));
    };

    let http = HttpClient::new(attempt);
    // `HttpClient` takes the URL from the tool's settings.
    let config = StreamableHttpClientTransportConfig::with_uri("").reinit_on_expired_session(false);
    let transport = StreamableHttpClientTransport::with_client(http.clone(), config);
    let lifecycle =
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
    let client = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("loom", env!("CARGO_PKG_VERSION")),
    );
    let handshake = client.serve_with_lifecycle(transport, lifecycle).await;
    call.forget_requests();
    let session = match handshake {
        Ok(session) => session,
        Err(error) => return http.report("the server does not answer as an MCP server", error),
    };
    http.forget_failure();

    // `rmcp` sends from a task of its own, which may outlive this attempt by a moment.
    call.note_sending();
    let result = match &call.spec.kind {
        ToolKind::McpList(_, listed) => {
            session.list_all_tools().await.map(|offered| describe_tools(&call.tool, listed.iter(), &offered))
        }
        _ => {
            let request = CallToolRequestParams::new(call.spec.export.clone());
            session.call_tool(request.with_arguments(arguments.unwrap_or_default())).await.map(report_result)
        }
    };
    match result {
        Ok(report) => report,
        Err(ServiceError::McpError(error)) => {
            let data = Some(Json::of(&json!({"code": error.code.0})));
            Report::Failed(Failure { data, ..Failure::permanent(SERVER_ERROR, error.message) })
        }
        Err(error) => http.report("the server gave no result", error),
    }
}

/// The step's output is the result's structured content. Failing that, it is the result's text if all of the
/// content is text, and otherwise the content as it is.
fn report_result(result: CallToolResult) -> Report {
    let texts: Option<Vec<&str>> = result.content.iter().map(|block| Some(&*block.as_text()?.text)).collect();
    let text = texts.map(|texts| texts.join("\n"));
    let structured = result.structured_content.as_ref().map(Json::of);
    if result.is_error == Some(true) {
        let message = text.unwrap_or("the tool has failed".into());
        return Report::Failed(Failure { data: structured, ..Failure::permanent(SERVER_ERROR, message) });
    }
    Report::Output(match (structured, text) {
        (Some(structured), _) => structured,
        (None, Some(text)) => Json::of(&text),
        (None, None) => Json::of(&result.content),
    })
}

/// Describes each tool that the manifest has `listed` and the server has `offered`. In Loom, such a tool is named
/// `<server>.<tool>`.
fn describe_tools<'a>(server: &str, listed: impl Iterator<Item = &'a String>, offered: &[Tool]) -> Report {
    let mut descriptions = Vec::new();
    for name in listed {
        if let Some(tool) = offered.iter().find(|tool| tool.name == **name) {
            descriptions.push(json!({
                "name": format!("{server}.{name}"),
                "description": tool.description,
                "inputSchema": tool.input_schema,
            }));
        }
    }
    Report::Output(Json::of(&descriptions))
}
