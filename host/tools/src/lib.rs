//! The providers of the tools that have no component. Each provider is one file or folder here, apart from
//! that of `loom.sandbox`, which is in `loom-wasm`.
//!
//! `url`, `mcp` and `sql` make attempts in the outside world. The others are inline: they run inside the
//! driver, and reach nothing but Loom's own store. A provider never touches a log, and uses only the engine's public
//! interface.
//!
//! To add a kind of tool, add a variant to [`ToolKind`](loom_manifest::ToolKind), write its provider in a new
//! file, and register that below.

mod budget;
mod call;
mod endpoint;
mod input;
mod mcp;
pub mod memory;
mod menu;
mod publish;
mod send;
mod sql;
pub mod state;
mod url;
mod view;

use loom_engine::Runtime;

/// Registers every provider.
pub fn register_all(runtime: Runtime) -> Runtime {
    register_inline(runtime)
        .with_provider(url::UrlTool::default())
        .with_provider(mcp::McpTool::default())
        .with_provider(sql::SqlTool::default())
}

/// Registers only the inline providers, which reach nothing outside the store.
pub fn register_inline(runtime: Runtime) -> Runtime {
    runtime
        .with_inline_provider(budget::BudgetTool)
        .with_inline_provider(memory::MemoryTool)
        .with_inline_provider(menu::MenuTool)
        .with_inline_provider(call::CallTool)
        .with_inline_provider(publish::PublishTool)
        .with_inline_provider(send::SendTool)
        .with_inline_provider(state::StateTool)
        .with_inline_provider(view::ViewTool)
}
