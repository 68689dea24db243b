//! Views as an MCP App, inside the host side of the official SDK. The cases are in `tests/protocols`.

use crate::a2ui::run_protocol_tests;

#[test]
fn the_official_host_shows_a_view_and_only_its_user_can_act() {
    run_protocol_tests("mcp-app.test.js");
}
