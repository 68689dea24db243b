export { clearInterval, clearTimeout, setInterval, setTimeout } from "../web/timers.ts";
