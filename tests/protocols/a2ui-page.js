// An A2UI client, made of the official message processor and the official components of the basic catalog.

import {
  basicCatalog,
  injectBasicCatalogStyles,
  setMarkdownRenderer,
} from "@a2ui/web_core/catalogs/basic/v1";
import {
  MessageProcessor,
  NodeResolver,
  STRICT_VALIDATION,
  effect,
  getValue,
  renderA2uiNode,
} from "@a2ui/web_core/v1_0";
import { render } from "lit";
import markdownIt from "markdown-it";

// With `html` and without a sanitizer, any markup that Loom failed to escape becomes an element.
const markdown = markdownIt({ html: true });
setMarkdownRenderer(async (text) => markdown.render(text));
injectBasicCatalogStyles();

const processor = new MessageProcessor([basicCatalog], undefined, {
  validationConfig: STRICT_VALIDATION,
  unifiedOutbound: true,
  outboundListener: (message) => window.sendToAgent(message),
});

processor.onSurfaceCreated((surface) => {
  const container = document.body.appendChild(document.createElement("main"));
  container.id = surface.id;
  const resolver = new NodeResolver(surface);
  effect(() => {
    const root = getValue(resolver.rootNode);
    if (root) render(renderA2uiNode(root), container);
  });
});
processor.onSurfaceDeleted((id) => document.getElementById(id).remove());

window.receive = (message) => processor.processMessages(message);
