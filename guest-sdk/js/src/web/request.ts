// `Request`.

// oxlint-disable typescript/no-unsafe-declaration-merging -- a static block adds the interface's members

import { AbortController, AbortSignal } from "./abort.ts";
import { Headers, TOKEN } from "./headers.ts";
import { defineInterface, requireArguments, toChoice, toOptions } from "./idl.ts";
import { type Message, type MessageMembers, defineMessageMembers, setBody } from "./message.ts";
import { parseUrl } from "./url.ts";

/** The options that take one of a few words. The first word is the default. `fetch` acts only on `redirect`. */
const CHOICES = {
  cache: ["default", "no-store", "reload", "no-cache", "force-cache", "only-if-cached"],
  credentials: ["same-origin", "omit", "include"],
  duplex: ["half"],
  mode: ["cors", "same-origin", "no-cors"],
  priority: ["auto", "high", "low"],
  redirect: ["follow", "error", "manual"],
  referrerPolicy: [
    "",
    "no-referrer",
    "no-referrer-when-downgrade",
    "same-origin",
    "origin",
    "strict-origin",
    "origin-when-cross-origin",
    "strict-origin-when-cross-origin",
    "unsafe-url",
  ],
};
type Choice = keyof typeof CHOICES;
const CHOICE_NAMES = Object.keys(CHOICES) as Choice[];

interface Settings extends Record<Choice, string> {
  method: string;
  referrer: string;
  integrity: string;
  keepalive: boolean;
}

const DEFAULTS = {
  ...Object.fromEntries(CHOICE_NAMES.map((name) => [name, CHOICES[name][0]])),
  method: "GET",
  referrer: "about:client",
  integrity: "",
  keepalive: false,
} as Settings;

export interface RequestInit extends Partial<Settings> {
  headers?: unknown;
  body?: unknown;
  signal?: AbortSignal | null;
  window?: null;
}

export interface RequestState extends Message {
  url: UrlParts;
  settings: Settings;
  /** The signal that the script gave. */
  signal: AbortSignal | null;
}

export let requestState: (request: Request) => RequestState;

/** A browser would leave `patch` in lower case, and servers would then refuse it. */
function toMethod(value: unknown): string {
  const method = `${value}`;
  if (!TOKEN.test(method) || /^(CONNECT|TRACE|TRACK)$/i.test(method)) {
    throw new TypeError(`a request cannot have the method ${JSON.stringify(method)}`);
  }
  return method.toUpperCase();
}

function readSettings(base: Settings, init: RequestInit): Settings {
  const settings = { ...base };
  for (const name of CHOICE_NAMES) {
    if (init[name] !== undefined) settings[name] = toChoice(name, init[name], CHOICES[name]);
  }
  const { method, referrer, integrity, keepalive } = init;
  if (method !== undefined) settings.method = toMethod(method);
  if (referrer !== undefined) settings.referrer = referrer === "" ? "" : parseUrl(referrer).href;
  if (integrity !== undefined) settings.integrity = `${integrity}`;
  if (keepalive !== undefined) settings.keepalive = Boolean(keepalive);
  if (init.window !== undefined && init.window !== null) throw new TypeError("`window` must be null");
  if (settings.cache === "only-if-cached" && settings.mode !== "same-origin") {
    throw new TypeError('the cache mode "only-if-cached" needs the mode "same-origin"');
  }
  if (settings.mode === "no-cors" && !["GET", "HEAD", "POST"].includes(settings.method)) {
    throw new TypeError(`the mode "no-cors" does not allow the method ${settings.method}`);
  }
  return settings;
}

/** Returns a new signal that is aborted when `source` is. `source` may come from a package's own class. */
function follow(source: AbortSignal | null): AbortSignal {
  if (source instanceof AbortSignal) return AbortSignal.any([source]);
  const foreign = source as AbortSignal | null;
  const controller = new AbortController();
  if (foreign?.aborted) controller.abort(foreign.reason);
  foreign?.addEventListener("abort", () => controller.abort(foreign.reason));
  return controller.signal;
}

export interface Request extends MessageMembers, Readonly<Omit<Settings, "priority">> {}

export class Request {
  static {
    requestState = (request) => request.#state;
    defineMessageMembers(this.prototype, requestState);
    for (const name of Object.keys(DEFAULTS) as (keyof Settings)[]) {
      if (name === "priority") continue;
      Object.defineProperty(this.prototype, name, {
        get(this: Request): unknown {
          return this.#state.settings[name];
        },
        configurable: true,
      });
    }
  }

  readonly #state: RequestState;
  /** This is created when it is first read. */
  #signal: AbortSignal | undefined;

  constructor(input: unknown, options: RequestInit | undefined = undefined) {
    requireArguments(arguments.length, 1);
    const init = toOptions(options);
    const base = input instanceof Request ? input.#state : undefined;
    const url = base?.url ?? parseUrl(input);
    if (url.username || url.password) {
      throw new TypeError(
        "a request's URL cannot have a user name or password; use the header `authorization`",
      );
    }
    const settings = readSettings(base?.settings ?? DEFAULTS, init);
    const { signal = base?.signal ?? null, headers = base?.headers, body = null } = init;
    if (signal !== null && typeof signal.addEventListener !== "function") {
      throw new TypeError("`signal` must be an AbortSignal");
    }
    if ((body !== null || base?.body) && ["GET", "HEAD"].includes(settings.method)) {
      throw new TypeError(`a ${settings.method} request cannot have a body; set \`method\``);
    }
    this.#state = { url, settings, signal, headers: new Headers(headers ?? undefined), body: null };
    if (body !== null) setBody(this.#state, body);
    else this.#state.body = base?.body?.move() ?? null;
  }

  get url(): string {
    return this.#state.url.href;
  }

  get signal(): AbortSignal {
    return (this.#signal ??= follow(this.#state.signal));
  }

  get destination(): string {
    return "";
  }

  get isReloadNavigation(): boolean {
    return false;
  }

  get isHistoryNavigation(): boolean {
    return false;
  }

  clone(): Request {
    const { url, headers, body } = this.#state;
    const copy = new Request(url.href);
    Object.assign(copy.#state, this.#state, { headers: new Headers(headers), body: body?.clone() ?? null });
    return copy;
  }
}
defineInterface(Request);
