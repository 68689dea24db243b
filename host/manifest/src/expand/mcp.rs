//! Expanding an MCP server's entry into one entry for each of its tools, and checking the flows offered over MCP.

use super::Tools;
use crate::{FlowSpec, ToolEntry, tool::declaring_entry};

/// If the entry `name` is an MCP server, returns a new entry `NAME.TOOL` for each tool that it lists.
/// The server's own entry becomes the tool that fetches their descriptions.
pub(super) fn expand_server(name: &str, server: &mut ToolEntry) -> Result<Vec<(String, ToolEntry)>, String> {
    let Some(exports) = &server.mcp else { return Ok(Vec::new()) };
    if server.url.is_none() || server.export.is_some() || exports.is_empty() {
        return Err(
            "`mcp` must list one or more tools of the server at `url`, and the entry may have no `export`"
                .into(),
        );
    }
    let mut entries = Vec::new();
    for export in exports {
        let entry = ToolEntry { export: Some(export.clone()), ..server.clone() };
        entries.push((format!("{name}.{export}"), entry));
    }
    server.idempotent = Some(true);
    server.input_schema = None;
    server.output_schema = None;
    Ok(entries)
}

/// The tools that `flow` is granted because it lists an MCP server, or a tool of one.
///
/// A flow that lists a server may call all the tools that the server's entry names. A flow that lists one of those
/// tools may also call the server's entry, to get the tool's description.
pub(super) fn implied_tools(flow: &FlowSpec, tools: &Tools) -> Vec<String> {
    let mut implied = Vec::new();
    for (name, entry) in tools {
        let Some(server) = server_of(name, entry) else { continue };
        if flow.lists_tool(server) {
            implied.push(name.clone());
        }
        if flow.lists_tool(name) {
            implied.push(server.into());
        }
    }
    implied
}

/// If the tool `name` is a tool of an MCP server, returns the name of that server's entry.
fn server_of<'a>(name: &'a str, entry: &ToolEntry) -> Option<&'a str> {
    match (&entry.mcp, &entry.export) {
        (Some(_), Some(export)) => declaring_entry(name, export),
        _ => None,
    }
}

/// Checks the name of a flow that is offered to MCP clients as a tool.
pub(super) fn check_tool_name(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.len() > 128 || !name.chars().all(is_allowed) {
        return Err("the name of an MCP tool must be at most 128 letters, digits, `_`, `-` and `.`".into());
    }
    Ok(())
}
