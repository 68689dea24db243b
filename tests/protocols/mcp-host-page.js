// An MCP host, made of the official MCP client and the official bridge to an app.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  PostMessageTransport,
  getToolUiResourceUri,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const HOST = { name: "test-host", version: "1" };
/** What a host allows an app that declares no domains: inline scripts and styles, and no network. */
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

/** Connects `window.client` to the server that the page came from. */
window.connect = async (token) => {
  window.client = new Client(HOST);
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await window.client.connect(
    new StreamableHTTPClientTransport(new URL("/mcp", location.href), { requestInit }),
  );
};

/** Calls a tool as a model would, and shows the tool's app. Returns the tool's result. */
window.callWithApp = async (name, input) => {
  const { client } = window;
  const { tools } = await client.listTools();
  const uri = getToolUiResourceUri(tools.find((tool) => tool.name === name));
  const { contents } = await client.readResource({ uri });

  const iframe = document.createElement("iframe");
  iframe.sandbox = "allow-scripts";
  iframe.csp = POLICY;
  iframe.style = "width: 100%; border: 0";
  document.body.append(iframe);

  const bridge = new AppBridge(client, HOST, { serverTools: {}, updateModelContext: { text: {} } });
  window.bridge = bridge;
  bridge.onsizechange = ({ height }) => (iframe.style.height = `${height}px`);
  bridge.onupdatemodelcontext = async ({ content }) => {
    window.modelContext = content[0].text;
    return {};
  };
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(iframe.contentWindow, iframe.contentWindow));
  iframe.srcdoc = contents[0].text;
  await initialized;

  await bridge.sendToolInput({ arguments: input });
  const result = await client.callTool({ name, arguments: input });
  await bridge.sendToolResult(result);
  return result;
};
