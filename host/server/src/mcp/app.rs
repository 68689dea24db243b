//! Views as an [MCP App](https://github.com/modelcontextprotocol/ext-apps): one static page, and the two tools that
//! the page calls.
//!
//! A host should hide those tools from its model, but not every host does. An action therefore needs a frame's
//! digest, which a caller cannot compute. The frame travels only in a result's `_meta`, which is not for the model.

use std::{collections::BTreeSet, sync::LazyLock};

use loom_api::{
    Error, ErrorCode, Result,
    operations::{Act, ListViews, Offer, ShowView},
};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject, Resource, ResourceContents, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{CALL_WAIT, require_offered};
use crate::client::Client;

/// The name of MCP Apps among a server's capabilities.
pub(super) const EXTENSION: &str = "io.modelcontextprotocol/ui";
pub(super) const PAGE_URI: &str = "ui://loom/view.html";
const MEDIA_TYPE: &str = "text/html;profile=mcp-app";
pub(super) const SHOW_TOOL: &str = "loom.app.show";
pub(super) const ACT_TOOL: &str = "loom.app.act";

static PAGE: LazyLock<String> = LazyLock::new(|| {
    let renderer = include_str!("../../inspector/view/loom-view.js");
    let app = include_str!("../../pages/mcp-app.js").replace("{{version}}", env!("CARGO_PKG_VERSION"));
    // The block keeps the app's names apart from the renderer's.
    include_str!("../../pages/mcp-app.html").replacen("{{script}}", &format!("{renderer}\n{{\n{app}\n}}"), 1)
});

/// Draws a view of an execution.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ShowArguments {
    /// The execution to show.
    execution: String,
    /// The view's name. The default is the view that has the flow's name, or else the first one.
    name: Option<String>,
}

/// The views of one execution of an offered flow.
struct Views {
    flow: String,
    names: Vec<String>,
}

pub(super) fn resource() -> Resource {
    Resource::new(PAGE_URI, "view")
        .with_description("Draws the view of an execution.")
        .with_mime_type(MEDIA_TYPE)
        .with_meta(page_meta())
}

pub(super) fn page() -> ResourceContents {
    ResourceContents::text(PAGE.as_str(), PAGE_URI).with_mime_type(MEDIA_TYPE).with_meta(page_meta())
}

/// The page declares no domain, so a host lets it reach no network.
fn page_meta() -> MetaObject {
    meta("ui", json!({"prefersBorder": true}))
}

/// Returns the `_meta` that tells a host to show the page beside a tool's call.
pub(super) fn link_to_page() -> MetaObject {
    let mut meta = meta("ui", json!({"resourceUri": PAGE_URI}));
    // Hosts that were built on the extension's first drafts read only this key.
    meta.0.insert("ui/resourceUri".into(), PAGE_URI.into());
    meta
}

/// Returns the tools that only the page calls.
pub(super) fn tools() -> [Tool; 2] {
    let tool = |name: &'static str, description: &'static str| {
        Tool::new(name, description, JsonObject::new()).with_meta(meta("ui", json!({"visibility": ["app"]})))
    };
    [
        tool(SHOW_TOOL, "Only for Loom's app, which draws a view with it. It returns nothing to a model.")
            .with_input_schema::<ShowArguments>(),
        tool(ACT_TOOL, "Only for Loom's app, which presses a user's button with it. A model cannot use it.")
            .with_input_schema::<Act>(),
    ]
}

/// Returns the flows that have a view which the client may draw.
pub(super) async fn flows_with_views(client: &Client) -> Result<BTreeSet<String>> {
    match client.call(ListViews { execution: None }).await {
        Ok(list) => Ok(list.views.into_iter().flat_map(|view| view.flows).collect()),
        Err(error) if error.code == ErrorCode::Forbidden => Ok(BTreeSet::new()),
        Err(error) => Err(error),
    }
}

pub(super) async fn show(client: &Client, offers: &[Offer], arguments: JsonObject) -> Result<CallToolResult> {
    let ShowArguments { execution, name } = parse(arguments)?;
    let Views { flow, names } = views_of(client, offers, &execution).await?;
    let default_name = names.iter().find(|name| **name == flow).or(names.first());
    let Some(name) = name.or_else(|| default_name.cloned()) else {
        return Err(ErrorCode::NotFound.with(format!("the flow `{flow}` has no view")));
    };
    // Even if this view cannot be drawn, the page lets the user pick another.
    let mut shown = json!({"views": names, "name": name});
    let mut result = match client.call(ShowView { name, execution: Some(execution) }).await {
        Ok(frame) => {
            shown["frame"] = json!(frame);
            CallToolResult::success(vec![ContentBlock::text("Only the app can show this view.")])
        }
        Err(error) => refusal(error),
    };
    result.meta = Some(meta("loom/view", shown));
    Ok(result)
}

pub(super) async fn act(client: &Client, offers: &[Offer], arguments: JsonObject) -> Result<CallToolResult> {
    let action: Act = parse(arguments)?;
    views_of(client, offers, &action.execution).await?;
    let outcome = client.call(Act { wait: Some(CALL_WAIT), ..action }).await?;
    Ok(CallToolResult::structured(json!(outcome)))
}

/// Returns an error as a result. Its `code` tells the page whether to try again.
pub(super) fn refusal(error: Error) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(&error.message)]);
    result.structured_content = Some(json!({"error": error}));
    result
}

async fn views_of(client: &Client, offers: &[Offer], execution: &str) -> Result<Views> {
    let list = client.call(ListViews { execution: Some(execution.into()) }).await?;
    let flow = list.flow.unwrap_or_default();
    require_offered(offers, &flow, execution)?;
    Ok(Views { flow, names: list.views.into_iter().map(|view| view.name).collect() })
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_json::from_value(arguments.into())
        .map_err(|error| ErrorCode::Invalid.with(format!("the arguments are not right: {error}")))
}

fn meta(key: &str, value: Value) -> MetaObject {
    MetaObject(JsonObject::from_iter([(key.into(), value)]))
}
