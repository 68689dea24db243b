"""An MCP server on the official SDK. It prints its port, and then each call that it serves."""

import socket
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    print("add", a, b, file=sys.stderr, flush=True)
    return a + b


@server.tool(structured_output=False)
def whoami(ctx: Context) -> str:
    return str(ctx.request_context.request.headers.get("authorization"))


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
def unlisted() -> str:
    print("unlisted", file=sys.stderr, flush=True)
    return "it ran"


listener = socket.create_server(("127.0.0.1", 0))
print(f"port {listener.getsockname()[1]}.", file=sys.stderr, flush=True)
app = server.streamable_http_app(json_response=sys.argv[1] == "json")
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
