"""An MCP client on the official SDK: client.py MODE CALLS (URL TOKEN | COMMAND...).

It prints the server's tools, and then each call's result, as lines of JSON. In a call, "LAST"
stands for the execution of the result before.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(mode: str, calls: str, first: str, *rest: str) -> None:
    if first.startswith("http"):
        http = httpx2.AsyncClient(
            headers={"authorization": f"Bearer {rest[0]}"}, timeout=180, trust_env=False
        )
        server = streamable_http_client(first, http_client=http)
    else:
        server = StdioServerParameters(command=first, args=list(rest), env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        tools = (await client.list_tools()).tools
        print(json.dumps({tool.name: [tool.description, tool.input_schema] for tool in tools}))
        last = ""
        for name, arguments in json.loads(calls):
            try:
                result = await client.call_tool(name, json.loads(json.dumps(arguments).replace("LAST", last)))
            except MCPError as error:
                print(json.dumps({"refused": str(error)}))
                continue
            last = (result.structured_content or {}).get("executionId", last)
            shown = result.structured_content or {"text": result.content[0].text}
            print(json.dumps({**shown, "isError": result.is_error}))


asyncio.run(main(*sys.argv[1:]))
