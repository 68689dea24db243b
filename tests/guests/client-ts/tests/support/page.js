// The script in docs/web-component.md. The scenario bundles it for a browser.

import "loom-client/view";

document.querySelector("loom-view").token = async () => {
  const response = await fetch("/loom-token");
  return (await response.json()).token;
};
