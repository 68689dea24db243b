// The inspector's entry point. README.md describes the folders.

import { onSignOut } from "inspector/api/session.js";
import { handleKey } from "inspector/app/keyboard.js";
import { route, showSignIn } from "inspector/app/router.js";
import { refreshRelativeTimes } from "inspector/ui/time.js";

onSignOut(showSignIn);
addEventListener("hashchange", route);
addEventListener("keydown", handleKey);
setInterval(refreshRelativeTimes, 1000);
void route();
