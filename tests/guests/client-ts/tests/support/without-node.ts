// The scenario bundles this file for a browser. That fails if the client imports one of Node's modules there.

import { Client } from "loom-client";
import "loom-client/view";

export const client = new Client({ url: location.origin });

export const view = document.createElement("loom-view");
view.token = async () => "token";
