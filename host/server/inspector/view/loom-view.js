// `<loom-view>`: the web component that draws a Loom view and sends its actions.
//
// The inspector, the page of an approval link, the MCP App and the TypeScript client all embed this file as it
// is. So it imports nothing, loads without a DOM, and contains nothing that would end an inline script.
//
// The server resolves a view's bindings and sends a frame: a tree of components whose values are display text.
// That text only ever becomes a text node or a property's value, so it cannot become markup.
//
// The sections below are, in order: types, style, components, the click guard, HTTP, and the element.

// ---- Types ----

/** @typedef {"neutral" | "info" | "success" | "warning" | "danger"} Tone */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "multiline" | "number" | "checkbox" | "choice"} kind
 * @property {string[]} [options]
 * @property {boolean} required
 * @property {string} [value] What the field holds until the user edits it.
 */

/**
 * The properties of each type of component.
 * @typedef {object} Catalogue
 * @property {{children: Component[]}} column
 * @property {{children: Component[]}} row
 * @property {{text: string, style: "heading" | "body" | "caption"}} text
 * @property {{text: string, tone: Tone}} badge
 * @property {{label: string, value: string, unit?: string}} metric
 * @property {{label?: string, value: number, max: number}} progress
 * @property {{columns: string[], rows: string[][], omitted: number}} table
 * @property {{items: {text: string, at?: number, tone: Tone}[], omitted: number}} timeline
 * @property {{text: string, step?: string}} stream
 * @property {{label: string, tone: Tone, enabled: boolean}} button
 * @property {{fields: Field[], submit: string, enabled: boolean}} form
 */

/** @typedef {{[Type in keyof Catalogue]: {id: string, type: Type} & Catalogue[Type]}[keyof Catalogue]} Component */

/**
 * A view at one moment.
 * @typedef {object} ViewFrame
 * @property {string} name
 * @property {string} [executionId] A view across executions has none.
 * @property {number} sequence
 * @property {string} digest Changes whenever the meaning of a control may have changed.
 * @property {boolean} ended
 * @property {Component} root
 */

/** @typedef {{executionId: string, step: string, attempt: number, delta: string}} ViewProgress */

/**
 * One use of a button or a form.
 * @typedef {object} ViewAction
 * @property {string} component
 * @property {number} sequence
 * @property {string} digest
 * @property {Record<string, string | boolean>} [values]
 * @property {string} actionId The server acts once on an id, however often it arrives.
 */

/**
 * @typedef {object} ActOutcome
 * @property {"accepted" | "completed" | "failed" | "running" | "expired"} status
 * @property {unknown} [output]
 * @property {{code: string, message: string}} [error]
 */

/** @typedef {string | (() => string | Promise<string>)} TokenSource */

// ---- Style ----

/** The light and the dark default of each colour. The custom property `--loom-NAME` overrides both. */
const COLOURS = {
  accent: ["#4a51d6", "#9aa1ff"],
  success: ["#11714f", "#4fc99c"],
  warning: ["#8a5608", "#e8b455"],
  danger: ["#ba2c38", "#ff8790"],
  surface: ["#fff", "#171a21"],
};

const STYLE = `
:host { display: block; min-width: 0; }
:host([hidden]), [hidden] { display: none !important; }
* { box-sizing: border-box; min-width: 0; margin: 0; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
.view {
  --muted: var(--loom-muted, color-mix(in srgb, currentColor 70%, transparent));
  --border: var(--loom-border, color-mix(in srgb, currentColor 14%, transparent));
  --sunken: color-mix(in srgb, currentColor 4.5%, transparent);
  --radius: var(--loom-radius, 8px);
  --gap: var(--loom-gap, 1em);
  line-height: 1.5;
  overflow-wrap: anywhere;
  outline: none;
}
[data-tone] { --tone: var(--muted); }
[data-tone="info"] { --tone: var(--accent); }
[data-tone="success"] { --tone: var(--success); }
[data-tone="warning"] { --tone: var(--warning); }
[data-tone="danger"] { --tone: var(--danger); }

.column { display: flex; flex-direction: column; gap: var(--gap); }
.row { display: flex; flex-wrap: wrap; align-items: center; gap: calc(var(--gap) * 0.75); }
.column:empty, .row:empty, .text:empty, .badge:empty, .stream > :empty { display: none; }
.column > :is(.badge, button) { align-self: start; max-width: 100%; }
/* A caption belongs to the body text after it, or else to the heading before it. */
.column > [data-style="caption"] + [data-style="body"],
.column > [data-style="heading"] + [data-style="caption"]:not(:has(+ [data-style="body"])) {
  margin-top: calc(var(--gap) * -0.85);
}
.row > :is(.column, .progress, .table, .timeline, .stream, form) { flex: 1 1 16em; align-self: start; }
.row > .metric { flex: 1 1 7em; align-self: stretch; min-width: fit-content; }

.text, .stream, .timeline p, td { white-space: pre-wrap; unicode-bidi: plaintext; }
.text[data-style="heading"] { font-size: 1.3em; font-weight: 650; line-height: 1.3; letter-spacing: -0.01em; }
.text[data-style="caption"], .label, time { color: var(--muted); font-size: 0.875em; }
.badge {
  display: inline-block; padding: 0.15em 0.75em; border-radius: 1em; font-size: 0.85em; font-weight: 600;
  background: color-mix(in srgb, var(--tone) 12%, transparent); color: var(--tone);
}
.metric { padding: 0.7em 0.9em; border-radius: var(--radius); background: var(--sunken); }
.metric dd { font-size: 1.5em; font-weight: 650; line-height: 1.3; font-variant-numeric: tabular-nums; }
.metric small { color: var(--muted); font-size: 0.6em; font-weight: 500; }

.progress .label { display: flex; justify-content: space-between; gap: 1em; margin-bottom: 0.4em; }
.progress .label > :last-child { flex: none; font-variant-numeric: tabular-nums; }
.track { height: 0.5em; overflow: hidden; border-radius: 1em; background: var(--border); }
.fill { height: 100%; border-radius: inherit; background: var(--accent); transition: width 0.25s; }

/* The shadows show that there are more columns. The first two layers scroll, and cover a shadow at each end. */
.scroll {
  overflow-x: auto; border: 1px solid var(--border); border-radius: var(--radius);
  background:
    linear-gradient(var(--surface) 0 0) left / 1em 100% no-repeat local,
    linear-gradient(var(--surface) 0 0) right / 1em 100% no-repeat local,
    linear-gradient(to right, #8886, transparent) left / 1em 100% no-repeat,
    linear-gradient(to left, #8886, transparent) right / 1em 100% no-repeat
    var(--surface);
}
table { width: 100%; border-collapse: collapse; font-size: 0.9375em; font-variant-numeric: tabular-nums; }
th, td { padding: 0.5em 0.8em; text-align: start; vertical-align: top; }
th { background: var(--sunken); font-weight: 600; }
th > span { font-size: 0.9em; }
td { border-top: 1px solid var(--border); }
/* A cell breaks inside a word only if the word is very long. Otherwise the table scrolls within its box. */
:is(th, td) > span { display: inline-block; max-width: min(28em, 55vw); overflow-wrap: break-word; vertical-align: top; }
.numeric { text-align: end; }
.table > .label { margin-top: 0.4em; }
.timeline > .label { margin-bottom: 0.4em; }

ol { padding: 0; list-style: none; }
li { position: relative; padding-block-end: 0.75em; padding-inline-start: 1.5em; }
li:last-child { padding-block-end: 0; }
li::before {
  content: ""; position: absolute; top: 0.45em; inset-inline-start: 0; width: 0.6em; height: 0.6em;
  border-radius: 50%; background: var(--tone);
}
li:not(:last-child)::after {
  content: ""; position: absolute; top: 1.3em; bottom: -0.2em; inset-inline-start: calc(0.3em - 1px);
  width: 2px; background: var(--border);
}
.stream { display: grid; gap: 0.5em; }
.provisional { color: var(--muted); }

/* The margin keeps a control that gets the focus from lying under a notice. */
button, input, select, textarea { color: inherit; font: inherit; scroll-margin-bottom: 5em; }
button {
  min-height: 2.4em; padding: 0.35em 1.1em; border: 1px solid transparent; border-radius: var(--radius);
  background: var(--tone); color: var(--loom-on-accent, var(--surface)); font-weight: 600;
  cursor: pointer; touch-action: manipulation;
}
button[data-tone="neutral"] {
  border-color: color-mix(in srgb, currentColor 35%, transparent); background: none; color: inherit;
}
button[data-state="disabled"] { opacity: 0.45; cursor: not-allowed; }
button[data-state="busy"] { opacity: 0.7; cursor: progress; }
fieldset { display: grid; gap: calc(var(--gap) * 0.85); padding: 0; border: 0; }
fieldset:not(:focus-within):has(+ [data-state="disabled"]) { opacity: 0.6; }
fieldset:empty { display: none; }
form { display: grid; gap: var(--gap); }
form > button { justify-self: start; max-width: 100%; }
.field { display: grid; gap: 0.3em; }
.field > span { font-size: 0.9em; font-weight: 550; }
.field small { color: var(--muted); font-size: 1em; font-weight: 400; }
.field > :is(input, select, textarea) {
  width: 100%; min-height: 2.4em; padding: 0.4em 0.7em; border-radius: var(--radius); outline-offset: -1px;
  border: 1px solid color-mix(in srgb, currentColor 45%, transparent); background: var(--surface);
}
select { overflow: hidden; text-overflow: ellipsis; }
textarea { resize: vertical; }
.field[data-kind="checkbox"] { display: flex; flex-direction: row-reverse; justify-content: start; gap: 0.6em; }
.field[data-kind="checkbox"] > span { font-size: 1em; font-weight: inherit; }
.field[data-kind="checkbox"] > input {
  flex: none; width: 1.2em; height: 1.5em; min-height: 0; accent-color: var(--accent); outline-offset: 2px;
}

/* Notices come last, so that they move no control, and stay in sight while a long view scrolls. */
.notice {
  display: flex; flex-wrap: wrap; align-items: center; gap: 0.2em 0.5em; margin-top: var(--gap);
  padding: 0.5em 0.9em; border-inline-start: 3px solid var(--tone); border-radius: var(--radius);
  background: color-mix(in srgb, var(--tone) 11%, var(--surface));
  font-size: 0.9375em;
}
.notice > p { flex: 1 1 12em; max-height: 30vh; overflow-y: auto; }
.notice > button { min-height: 2em; padding: 0 0.4em; background: none; color: var(--tone); }

@media (hover: hover) {
  button[data-state="ready"]:hover { filter: brightness(1.1); }
  button[data-state="ready"][data-tone="neutral"]:hover { background: var(--sunken); }
}
@media (pointer: coarse) {
  button, .field > :is(input, select) { min-height: 44px; }
  /* Safari on a phone zooms into a field whose text is smaller than this. */
  input, select, textarea { font-size: max(1em, 16px); }
}
@media (width < 480px) {
  .row > button { flex: 1 1 auto; }
  .column > button, form > button { align-self: stretch; justify-self: stretch; }
}
@media (prefers-reduced-motion) { .fill { transition: none; } }
@media (forced-colors: active) {
  .badge, .metric, .track, .notice { border: 1px solid; }
  .fill, li::before { background: Highlight; forced-color-adjust: none; }
}`;

/** @type {CSSStyleSheet | undefined} */
let sharedStyleSheet;

/** A content security policy can forbid a `style` element, but it allows a constructed style sheet. */
function styleSheet() {
  if (sharedStyleSheet) return sharedStyleSheet;
  const hasLightDark = CSS.supports("color", "light-dark(#000, #fff)");
  const colours = Object.entries(COLOURS).map(([name, [light, dark]]) => {
    const fallback = hasLightDark ? `light-dark(${light}, ${dark})` : light;
    return `--${name}: var(--loom-${name}, ${fallback});`;
  });
  sharedStyleSheet = new CSSStyleSheet();
  sharedStyleSheet.replaceSync(`.view { ${colours.join(" ")} } ${STYLE}`);
  return sharedStyleSheet;
}

// ---- Components ----

/**
 * The elements of one component. They outlive a frame, so that focus, selection and typed text do too.
 * @template Properties
 * @typedef {object} Widget
 * @property {HTMLElement} element
 * @property {(component: Properties) => void} update
 * @property {Control} [control]
 * @property {(progress: ViewProgress) => void} [addProgress]
 * @property {() => void} [dropProgress]
 */

/**
 * The part of a button or a form that acts.
 * @typedef {object} Control
 * @property {HTMLButtonElement} button
 * @property {HTMLFormElement} [form]
 * @property {() => Record<string, string | boolean>} [values]
 * @property {(sent: Record<string, string | boolean>) => void} [clear] Resets the fields that still hold `sent`.
 */

/** A stream shows at most this much live text of one execution, and the text of this many executions. */
const MAX_PROVISIONAL_CHARS = 100_000;
const MAX_PROVISIONAL_EXECUTIONS = 8;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {(Node | string)[]} children
 */
function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Leaves equal text alone, so that the user's selection survives and a screen reader does not repeat it.
 * @param {Element} element
 * @param {string} text
 */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Makes `elements` the children of `parent`. It moves as few as it can, because a moved element loses the focus.
 * @param {Element} parent
 * @param {Element[]} elements
 */
function setChildren(parent, elements) {
  const wanted = new Set(elements);
  for (const child of Array.from(parent.children)) {
    if (!wanted.has(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const element of elements) {
    if (element === next) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

/** @returns {Widget<unknown>} */
function containerWidget() {
  return { element: createElement("div"), update() {} };
}

/** @returns {Widget<Catalogue["text"]>} */
function textWidget() {
  const element = createElement("div");
  return {
    element,
    update({ text, style }) {
      const isHeading = style === "heading";
      element.dataset.style = style;
      element.role = isHeading ? "heading" : "paragraph";
      element.ariaLevel = isHeading ? "2" : null;
      setText(element, text);
    },
  };
}

/** @returns {Widget<Catalogue["badge"]>} */
function badgeWidget() {
  const element = createElement("span", { "aria-live": "polite" });
  return {
    element,
    update({ text, tone }) {
      element.dataset.tone = tone;
      setText(element, text);
    },
  };
}

/** @returns {Widget<Catalogue["metric"]>} */
function metricWidget() {
  const label = createElement("dt", { class: "label" });
  const value = createElement("bdi");
  const unit = createElement("small");
  return {
    element: createElement("dl", {}, label, createElement("dd", {}, value, " ", unit)),
    update(metric) {
      setText(label, metric.label);
      setText(value, metric.value);
      setText(unit, metric.unit ?? "");
    },
  };
}

/** @returns {Widget<Catalogue["progress"]>} */
function progressWidget() {
  const label = createElement("span");
  const percentage = createElement("span");
  const caption = createElement("div", { class: "label", "aria-hidden": "true" }, label, percentage);
  const fill = createElement("div", { class: "fill" });
  const track = createElement("div", { class: "track", role: "progressbar" }, fill);
  return {
    element: createElement("div", {}, caption, track),
    update(progress) {
      const exact = progress.max > 0 ? (100 * progress.value) / progress.max : 0;
      // Rounding down keeps unfinished work from showing as 100%. The margin absorbs floating-point error.
      const percent = Math.max(0, Math.min(100, Math.floor(exact + 1e-9)));
      setText(label, progress.label ?? "");
      setText(percentage, `${percent}%`);
      track.ariaLabel = progress.label || "Progress";
      track.ariaValueNow = String(percent);
      fill.style.width = `${percent}%`;
    },
  };
}

/** @returns {Widget<Catalogue["table"]>} */
function tableWidget() {
  const table = createElement("table");
  // The box takes the focus, so that the keyboard can scroll it.
  const box = createElement("div", { class: "scroll", role: "group", tabindex: "0" }, table);
  const note = createElement("p", { class: "label" });
  return {
    element: createElement("div", {}, box, note),
    update({ columns, rows, omitted }) {
      const isNumeric = columns.map(
        (_, column) => rows.length > 0 && rows.every((row) => /^(-?\d[\d.,]*)?$/.test(row[column] ?? "")),
      );
      /**
       * @param {"th" | "td"} tag
       * @param {string[]} texts
       */
      function tableRow(tag, texts) {
        const cells = texts.map((text, column) =>
          createElement(tag, isNumeric[column] ? { class: "numeric" } : {}, createElement("span", {}, text)),
        );
        return createElement("tr", {}, ...cells);
      }
      table.replaceChildren(
        createElement("thead", {}, tableRow("th", columns)),
        createElement("tbody", {}, ...rows.map((row) => tableRow("td", row))),
      );
      box.ariaLabel = `Table: ${columns.join(", ")}`;
      note.hidden = rows.length > 0 && !omitted;
      setText(note, omitted ? `${omitted.toLocaleString()} more not shown` : "No rows");
    },
  };
}

/** @returns {Widget<Catalogue["timeline"]>} */
function timelineWidget() {
  const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  const note = createElement("p", { class: "label" });
  // Safari drops the role of a list that has no markers, unless the role is explicit.
  const list = createElement("ol", { role: "list" });

  /** @param {Catalogue["timeline"]["items"][number]} item */
  function listItem({ text, at, tone }) {
    const item = createElement("li", { "data-tone": tone }, createElement("p", {}, text));
    const date = new Date(at ?? NaN);
    if (!Number.isNaN(date.getTime())) {
      item.append(createElement("time", { datetime: date.toISOString() }, timeFormat.format(date)));
    }
    return item;
  }

  return {
    element: createElement("div", {}, note, list),
    update({ items, omitted }) {
      note.hidden = !omitted;
      setText(note, omitted ? `${omitted.toLocaleString()} earlier not shown` : "");
      list.replaceChildren(...items.map(listItem));
    },
  };
}

/** @returns {Widget<Catalogue["stream"]>} */
function streamWidget() {
  // A screen reader announces the committed text. Announcing each delta would interrupt the user constantly.
  const committed = createElement("p", { "aria-live": "polite" });
  /**
   * The live text of each execution's newest attempt. A child's text is thus never mixed into its parent's.
   * @type {Map<string, {attempt: string, replaced: Set<string>, element: HTMLElement}>}
   */
  const drafts = new Map();
  /** @type {string | undefined} */
  let wantedStep;

  /** @param {string} executionId */
  function dropDraft(executionId) {
    drafts.get(executionId)?.element.remove();
    drafts.delete(executionId);
  }

  function dropProgress() {
    for (const executionId of drafts.keys()) dropDraft(executionId);
  }

  const element = createElement("div", {}, committed);
  return {
    element,
    dropProgress,
    update({ text, step }) {
      if (text !== committed.textContent || step !== wantedStep) dropProgress();
      wantedStep = step;
      setText(committed, text);
    },
    addProgress({ executionId, step, attempt: attemptNumber, delta }) {
      // A step's id is its name, followed by `#` and a count.
      if (wantedStep && step !== wantedStep && step.replace(/#\d+$/, "") !== wantedStep) return;
      const attempt = `${attemptNumber} ${step}`;
      let draft = drafts.get(executionId);
      if (!draft) {
        if (drafts.size === MAX_PROVISIONAL_EXECUTIONS) dropDraft([...drafts.keys()][0]);
        draft = { attempt, replaced: new Set(), element: createElement("p", { class: "provisional" }) };
        drafts.set(executionId, draft);
        element.append(draft.element);
      }
      // Two steps that run at once would otherwise keep replacing each other's text.
      if (draft.replaced.has(attempt)) return;
      if (draft.attempt !== attempt) {
        draft.replaced.add(draft.attempt);
        draft.attempt = attempt;
        draft.element.textContent = "";
      }
      draft.element.textContent = (draft.element.textContent + delta).slice(-MAX_PROVISIONAL_CHARS);
    },
  };
}

/** @returns {Widget<Catalogue["button"]>} */
function buttonWidget() {
  const button = createElement("button", { type: "button" });
  return {
    element: button,
    control: { button },
    update({ label, tone }) {
      button.dataset.tone = tone;
      setText(button, label);
    },
  };
}

/** @param {Field["kind"]} kind */
function createInput(kind) {
  if (kind === "multiline") return createElement("textarea", { rows: "3" });
  if (kind === "choice") return createElement("select");
  if (kind === "number") return createElement("input", { type: "number", step: "any" });
  return createElement("input", { type: kind === "checkbox" ? "checkbox" : "text" });
}

/**
 * Makes one field of a form. The field follows the frame's `value` until the user edits it.
 * @param {Field} initial
 */
function createField({ name, label, kind }) {
  const input = createInput(kind);
  const checkbox = input instanceof HTMLInputElement && kind === "checkbox" ? input : undefined;
  const hint = createElement("small", { "aria-hidden": "true" });
  const caption = createElement("span", {}, label, hint);
  let defaultValue = "";
  let shownOptions = "";
  let isEdited = false;
  input.setAttribute("part", "input");
  input.addEventListener("input", () => (isEdited = true));

  const read = () => (checkbox ? checkbox.checked : input.value);

  function reset() {
    isEdited = false;
    if (checkbox) checkbox.checked = defaultValue === "true";
    else if (input.value !== defaultValue) input.value = defaultValue;
  }

  /** @param {Field} field */
  function update({ options = [], required, value }) {
    input.required = required;
    setText(hint, required || checkbox ? "" : " (optional)");
    if (kind === "choice" && JSON.stringify(options) !== shownOptions) {
      shownOptions = JSON.stringify(options);
      const chosen = input.value;
      input.replaceChildren(new Option("Choose…", ""), ...options.map((text) => new Option(text, text)));
      input.value = options.includes(chosen) ? chosen : "";
    }
    defaultValue = value ?? "";
    if (!isEdited) reset();
  }

  const element = createElement("label", { class: "field", "data-kind": kind }, caption, input);
  return { name, element, read, reset, update };
}

/** @param {Field} field */
function fieldKey({ name, label, kind }) {
  return JSON.stringify([name, label, kind]);
}

/** @returns {Widget<Catalogue["form"]>} */
function formWidget() {
  const fieldset = createElement("fieldset");
  const button = createElement("button", { type: "submit", part: "button", "data-tone": "info" });
  const form = createElement("form", {}, fieldset, button);
  /** @type {Map<string, ReturnType<typeof createField>>} */
  let fields = new Map();
  let hasBeenUsed = false;
  fieldset.addEventListener("focusin", () => (hasBeenUsed = true));

  return {
    element: form,
    control: {
      button,
      form,
      values: () => Object.fromEntries([...fields.values()].map((field) => [field.name, field.read()])),
      clear(sent) {
        for (const field of fields.values()) {
          if (field.read() === sent[field.name]) field.reset();
        }
      },
    },
    update(component) {
      const previous = fields;
      fields = new Map();
      for (const description of component.fields) {
        const field = previous.get(fieldKey(description)) ?? createField(description);
        field.update(description);
        fields.set(fieldKey(description), field);
      }
      const elements = [...fields.values()].map((field) => field.element);
      setChildren(fieldset, elements);
      setText(button, component.submit);
      // Disabling a field takes the focus from it. So once the user has been in a form, only its button is disabled.
      fieldset.disabled = !component.enabled && !hasBeenUsed;
    },
  };
}

/** A newer server may send a type of component that this file does not know. */
function unknownWidget() {
  const text = "This page is too old to show this part of the view.";
  return { element: createElement("p", { class: "label" }, text), update() {} };
}

/** @type {{[Type in keyof Catalogue]: () => Widget<Catalogue[Type]>}} */
const WIDGETS = {
  column: containerWidget,
  row: containerWidget,
  text: textWidget,
  badge: badgeWidget,
  metric: metricWidget,
  progress: progressWidget,
  table: tableWidget,
  timeline: timelineWidget,
  stream: streamWidget,
  button: buttonWidget,
  form: formWidget,
};

/** @typedef {{widget: Widget<any>, component: Component, json: string}} Shown */

/** @param {Component} component */
function childrenOf(component) {
  return component.type === "column" || component.type === "row" ? component.children : undefined;
}

/**
 * Two forms that look alike are the same form to the user, even if a new layout has given it another id.
 * @param {Component} component
 */
function formSignature(component) {
  return component.type === "form" ? JSON.stringify([component.submit, component.fields.map(fieldKey)]) : "";
}

/** Keeps the elements inside one container in step with a tree of components. */
class WidgetTree {
  #container;
  /**
   * What is on the screen, by each component's type and id.
   * @type {Map<string, Shown>}
   */
  #shown = new Map();
  /**
   * The last forms that left the screen. One that comes back still has what the user typed.
   * @type {Shown[]}
   */
  #hiddenForms = [];

  /** @param {HTMLElement} container */
  constructor(container) {
    this.#container = container;
  }

  all() {
    return [...this.#shown.values()];
  }

  /** @param {Component} root */
  draw(root) {
    /** @type {Map<string, Component>} */
    const components = new Map();
    /** @param {Component} component */
    const keyOf = ({ type, id }) => `${type} ${id}`;
    /** @param {Component} component */
    function collect(component) {
      components.set(keyOf(component), component);
      childrenOf(component)?.forEach(collect);
    }
    collect(root);

    const previous = this.#shown;
    for (const [key, shown] of previous) {
      if (shown.component.type === "form" && !components.has(key)) this.#hiddenForms.push(shown);
    }
    this.#shown = new Map();
    /**
     * @param {Component} component
     * @returns {HTMLElement}
     */
    const drawComponent = (component) => {
      const old = previous.get(keyOf(component)) ?? this.#takeHiddenForm(component);
      const widget = old?.widget ?? WidgetTree.#create(component.type);
      const children = childrenOf(component);
      const json = children ? "" : JSON.stringify(component);
      if (children) setChildren(widget.element, children.map(drawComponent));
      else if (json !== old?.json) widget.update(component);
      this.#shown.set(keyOf(component), { widget, component, json });
      return widget.element;
    };
    setChildren(this.#container, [drawComponent(root)]);
    this.#hiddenForms = this.#hiddenForms.slice(-16);
  }

  /** @param {Component} component */
  #takeHiddenForm(component) {
    if (component.type !== "form") return undefined;
    const signature = formSignature(component);
    const index = this.#hiddenForms.findIndex((hidden) => formSignature(hidden.component) === signature);
    return index < 0 ? undefined : this.#hiddenForms.splice(index, 1)[0];
  }

  /**
   * @param {Component["type"]} type
   * @returns {Widget<any>}
   */
  static #create(type) {
    if (!Object.hasOwn(WIDGETS, type)) return unknownWidget();
    const widget = WIDGETS[type]();
    widget.element.classList.add(type);
    widget.element.setAttribute("part", type);
    return widget;
  }
}

// ---- The click guard ----

/** A person needs about this long to notice a change and hold back a click. */
const REACTION_MS = 500;
/** The guard measures the controls at most this often, because measuring makes the browser lay out the page. */
const MEASURE_INTERVAL_MS = 100;

/**
 * Recognises a click that the user aimed at something that is no longer there. The server cannot do that: such a
 * click carries the new frame's digest.
 */
class ClickGuard {
  #meaningChangedAt = -Infinity;
  /**
   * When the pointer or the key went down, while it is down.
   * @type {number | undefined}
   */
  #pressedAt;
  /**
   * Where the buttons were just before each recent change of the content.
   * @type {{at: number, boxes: Map<Element, DOMRect>}[]}
   */
  #layouts = [];

  /** @param {HTMLElement} container */
  constructor(container) {
    const press = () => (this.#pressedAt = performance.now());
    container.addEventListener("pointerdown", (event) => {
      if (/** @type {Element} */ (event.target).closest("button")) press();
    });
    container.addEventListener("keydown", (event) => {
      if (event.target instanceof HTMLTextAreaElement) return;
      // A held Enter key would click again and again.
      if (event.key === "Enter" && event.repeat) event.preventDefault();
      const isPress =
        event.key === "Enter" || (event.key === " " && event.target instanceof HTMLButtonElement);
      if (isPress && !event.repeat) press();
    });
    // A screen reader clicks without a press, so the time of an earlier press must not linger.
    for (const type of ["click", "pointercancel"]) {
      container.addEventListener(type, () => (this.#pressedAt = undefined));
    }
  }

  meaningChanged() {
    this.#meaningChangedAt = performance.now();
  }

  /** Returns how long it will be until a click counts again. */
  remainingMs() {
    return Math.max(0, this.#meaningChangedAt + REACTION_MS - performance.now());
  }

  /**
   * Call this just before the content changes.
   * @param {HTMLElement[]} buttons
   */
  rememberLayout(buttons) {
    const at = performance.now();
    this.#layouts = this.#layouts.filter((layout) => layout.at > at - 4 * REACTION_MS);
    const lastAt = this.#layouts.at(-1)?.at ?? -Infinity;
    if (buttons.length < 2 || at - lastAt < MEASURE_INTERVAL_MS) return;
    this.#layouts.push({
      at,
      boxes: new Map(buttons.map((button) => [button, button.getBoundingClientRect()])),
    });
  }

  /**
   * Returns true if the view's meaning has just changed, or if another button was under the pointer just now.
   * @param {MouseEvent} click
   * @param {HTMLElement} button
   */
  isMisdirected(click, button) {
    const decidedAt = (this.#pressedAt ?? performance.now()) - REACTION_MS;
    if (this.#meaningChangedAt > decidedAt) return true;
    const isFromPointer = click.detail > 0;
    if (!isFromPointer) return false;
    const x = click.clientX;
    const y = click.clientY;
    for (const { at, boxes } of this.#layouts) {
      if (at <= decidedAt) continue;
      for (const [other, box] of boxes) {
        if (other !== button && x >= box.left && x < box.right && y >= box.top && y < box.bottom) return true;
      }
    }
    return false;
  }
}

// ---- HTTP ----

/** The server sends a heartbeat every five seconds, so a stream that is silent for this long is broken. */
const STREAM_SILENCE_MS = 20_000;
/** The server waits up to 30 seconds for the reply to a request. */
const ACTION_TIMEOUT_MS = 45_000;
const ACTION_RETRY_DELAYS_MS = [300, 1000, 3000];
const MIN_RECONNECT_MS = 500;
const MAX_RECONNECT_MS = 15_000;

/** After an error with one of these codes, the same request may succeed. */
const TRANSIENT_CODES = ["network", "unavailable", "too-many", "too-slow"];
/** After an error with one of these codes, only other attributes or another token can help. */
const FINAL_CODES = ["invalid", "unauthenticated", "forbidden"];

class ViewError extends Error {
  /**
   * @param {string} code One of the API's error codes, or `network` if no answer came from the API.
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  /** @param {any} error An error with no code means that the request or its reply was lost. */
  static from(error) {
    if (typeof error?.code === "string") return new ViewError(error.code, String(error.message));
    return new ViewError("network", "The server cannot be reached.");
  }
}

/**
 * Resolves after `ms`, or as soon as `signal` aborts.
 * @param {number} ms
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
function sleep(ms, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, ms);
    function wake() {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    }
    signal?.addEventListener("abort", wake);
  });
}

/** Sends requests with a token, and renews the token when the server refuses it. */
class Requester {
  /** @type {Promise<string> | undefined} */
  #token;

  /** @param {TokenSource | undefined} source */
  constructor(source) {
    this.source = source;
  }

  /**
   * Returns the response if it is a success, and throws otherwise.
   * @param {string} url
   * @param {RequestInit} options
   */
  async request(url, options) {
    let response = await this.#send(url, options);
    if (response.status === 401 && typeof this.source === "function")
      response = await this.#send(url, options);
    if (response.ok) return response;

    const error = (await response.json().catch(() => undefined))?.error;
    if (typeof error?.code === "string") throw ViewError.from(error);
    // The answer came from a proxy, which may have passed the request on.
    const code = response.status >= 500 || response.status === 429 ? "unavailable" : "invalid";
    throw new ViewError(code, `The server answered with status ${response.status}.`);
  }

  /**
   * @param {string} url
   * @param {RequestInit} options
   */
  async #send(url, options) {
    const source = this.source;
    const pendingToken = (this.#token ??= Promise.resolve(
      typeof source === "function" ? source() : (source ?? ""),
    ));
    // Another request may have renewed the token already.
    const forgetToken = () => {
      if (this.#token === pendingToken) this.#token = undefined;
    };
    pendingToken.catch(forgetToken);
    const token = await pendingToken;
    const headers = new Headers(options.headers);
    if (token) headers.set("authorization", `Bearer ${token}`);
    const response = await fetch(url, { ...options, headers, cache: "no-store" });
    if (response.status === 401) forgetToken();
    return response;
  }
}

/**
 * Reads server-sent events until the stream ends. The browser's `EventSource` cannot send a token.
 * @param {Response} response
 * @param {() => void} onChunk Called for heartbeats too.
 * @param {(event: string, data: string) => void} onMessage An unnamed message has the event "".
 */
async function readMessages(response, onChunk, onMessage) {
  const body = /** @type {ReadableStream} */ (response.body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  let event = "";
  let data = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    onChunk();
    // Only the new chunk is split, so that a large frame is not scanned again for each chunk.
    const lines = chunk.value.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event:")) {
        event = line.slice("event:".length).trim();
      } else if (line.startsWith("data:")) {
        data += line.slice("data:".length);
      } else if (line.trim() === "" && (event || data)) {
        onMessage(event, data);
        event = "";
        data = "";
      }
    }
  }
}

/**
 * Reads a view's stream until the view ends, `signal` aborts, or the server refuses for good. It reconnects
 * after any other error.
 * @param {object} options
 * @param {string} options.url
 * @param {Requester} options.requester
 * @param {AbortSignal} options.signal
 * @param {() => void} options.onOpen
 * @param {(frame: ViewFrame) => void} options.onFrame
 * @param {(progress: ViewProgress) => void} options.onProgress
 * @param {(error: ViewError) => void} options.onError
 */
async function followView({ url, requester, signal, onOpen, onFrame, onProgress, onError }) {
  let delayMs = MIN_RECONNECT_MS;
  let hasEnded = false;

  /**
   * @param {string} event
   * @param {string} data
   */
  function onMessage(event, data) {
    if (signal.aborted) return;
    if (event === "end") {
      hasEnded = true;
    } else if (event === "progress") {
      onProgress(JSON.parse(data));
    } else if (event === "") {
      delayMs = MIN_RECONNECT_MS;
      onFrame(JSON.parse(data));
    }
  }

  while (!signal.aborted) {
    const connection = new AbortController();
    const disconnect = () => connection.abort();
    let watchdog = setTimeout(disconnect, STREAM_SILENCE_MS);
    const onChunk = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(disconnect, STREAM_SILENCE_MS);
    };
    signal.addEventListener("abort", disconnect);
    /** @type {Response | undefined} */
    let response;
    try {
      response = await requester.request(url, { signal: connection.signal });
      onOpen();
      await readMessages(response, onChunk, onMessage);
    } catch (cause) {
      // Streams break routinely, as when a token expires. The user is told only if reconnecting fails.
      const error = ViewError.from(cause);
      if (!response && !signal.aborted) onError(error);
      if (FINAL_CODES.includes(error.code)) return;
    } finally {
      clearTimeout(watchdog);
      signal.removeEventListener("abort", disconnect);
      disconnect();
    }
    if (hasEnded) return;
    // The jitter keeps the pages of a restarted server from all coming back at once.
    await sleep(delayMs * (0.5 + Math.random() / 2), signal);
    delayMs = Math.min(2 * delayMs, MAX_RECONNECT_MS);
  }
}

/**
 * Sends an action, and sends it again with the same id if its reply is lost.
 * @param {Submission} submission
 */
async function sendWithRetries(submission) {
  const { send, action } = submission;
  for (let retries = 0; ; retries++) {
    try {
      return await send(action);
    } catch (cause) {
      const error = ViewError.from(cause);
      if (!TRANSIENT_CODES.includes(error.code)) throw error;
      submission.mayHaveArrived = true;
      if (retries === ACTION_RETRY_DELAYS_MS.length) throw error;
      await sleep(ACTION_RETRY_DELAYS_MS[retries]);
    }
  }
}

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
function newActionId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// ---- The element ----

const SUCCESS_NOTICE_MS = 5000;
const STALE_MESSAGE = "This changed just before you acted, so nothing was done. Check it, and try again.";

/** A place for one message to the user. The live region exists first, or a screen reader would miss the message. */
class Notice {
  element = createElement("div", { "aria-live": "polite" });
  #shown = "";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /**
   * @param {Tone} tone
   * @param {string} text
   * @param {{label: string, run: () => void}} [remedy]
   */
  show(tone, text, remedy) {
    if (!remedy && this.#shown === text) return;
    this.clear();
    this.#shown = text;
    const role = tone === "danger" || tone === "warning" ? "alert" : "status";
    const message = createElement("p", { role }, text);
    const box = createElement("div", { class: "notice", part: "notice", "data-tone": tone }, message);
    if (remedy) {
      const button = createElement("button", { type: "button" }, remedy.label);
      button.addEventListener("click", (click) => {
        // The notice may have appeared under the pointer between the two clicks of a double click.
        if (click.detail <= 1) remedy.run();
      });
      box.append(button);
    }
    this.element.append(box);
    if (tone === "success") this.#timer = setTimeout(() => this.clear(), SUCCESS_NOTICE_MS);
  }

  clear() {
    clearTimeout(this.#timer);
    this.#shown = "";
    // The button that cleared the notice may have the focus, which then has to stay in the view.
    if (this.element.matches(":focus-within")) {
      /** @type {HTMLElement} */ (this.element.closest(".view")).focus({ preventScroll: true });
    }
    this.element.replaceChildren();
  }
}

/**
 * An action, with what is needed to send it again.
 * @typedef {object} Submission
 * @property {ViewAction} action
 * @property {Control} control
 * @property {(action: ViewAction) => Promise<ActOutcome>} send
 * @property {boolean} [mayHaveArrived] True once an attempt has ended with no final outcome.
 */

/**
 * Names what a frame is about. An execution that continues as new, from `order` to `order~1`, keeps its subject.
 * @param {ViewFrame | undefined} frame
 */
function subjectOf(frame) {
  return frame && JSON.stringify([frame.name, frame.executionId?.replace(/([^~])~\d+$/, "$1")]);
}

/** @type {typeof HTMLElement} */
const BaseElement = globalThis.HTMLElement ?? /** @type {any} */ (class {});

/**
 * Draws a view.
 *
 * With the attributes `server`, `name` and `execution` and the property `token`, the element follows the view and
 * posts its actions by itself. Without `name`, the page sets `frame` and calls `addProgress`. Actions then go to
 * `onAct`, or to the URL in the attribute `action`.
 *
 * The element dispatches `loom-outcome`, whose detail is `{action, outcome}`, and `loom-error`, whose detail is
 * `{code, message, action?}`.
 */
export class LoomView extends BaseElement {
  static observedAttributes = ["server", "name", "execution", "action"];

  /** @type {ViewFrame | undefined} */
  #frame;
  /** @type {((action: ViewAction) => Promise<ActOutcome>) | undefined} */
  #onAct;
  #requester = new Requester(undefined);
  /** @type {AbortController | undefined} */
  #connection;
  #isConnectQueued = false;

  #content = createElement("div");
  #actionNotice = new Notice();
  #connectionNotice = new Notice();
  #view = createElement("div", { class: "view", tabindex: "-1" }, this.#content);
  #tree = new WidgetTree(this.#content);
  #guard = new ClickGuard(this.#view);
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #controlsTimer;

  /** @type {Submission | undefined} */
  #inFlight;
  /**
   * The last action, while it is unknown whether it took effect.
   * @type {Submission | undefined}
   */
  #unconfirmed;
  #lastActedAt = -Infinity;

  constructor() {
    super();
    const root = this.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [styleSheet()];
    root.append(this.#view);
    this.#view.append(this.#connectionNotice.element, this.#actionNotice.element);
    // Enter in a field clicks the form's button too. The `submit` event is no use: a sandboxed frame blocks it.
    this.#content.addEventListener("click", (event) => this.#onClick(event));
    this.#content.addEventListener("submit", (event) => event.preventDefault());

    // A page may have set properties before this class was defined. They would hide the accessors.
    for (const property of ["token", "onAct", "frame"]) {
      if (!Object.hasOwn(this, property)) continue;
      const value = Reflect.get(this, property);
      Reflect.deleteProperty(this, property);
      Reflect.set(this, property, value);
    }
  }

  /** What the element shows. Setting `undefined` empties it. */
  get frame() {
    return this.#frame;
  }

  /** @param {ViewFrame | undefined} frame */
  set frame(frame) {
    if (subjectOf(frame) !== subjectOf(this.#frame)) this.#forgetSubject();
    if (frame?.digest !== this.#frame?.digest) this.#guard.meaningChanged();
    this.#frame = frame;
    if (!frame) return;

    const focused = /** @type {HTMLElement | null} */ (this.shadowRoot?.activeElement);
    this.#guard.rememberLayout(this.#buttons());
    this.#tree.draw(frame.root);
    if (frame.ended) this.#dropProgress();
    this.#updateControls();
    // If the focused control is gone, the focus stays in the view. It never jumps to another control.
    if (focused && focused !== this.shadowRoot?.activeElement) {
      (focused.isConnected ? focused : this.#view).focus({ preventScroll: true });
    }
  }

  /**
   * Sends an action in place of the element. It should throw an error with the API's `code` and `message` if the
   * server refuses. After an error with no `code`, the element calls it again with the same action.
   */
  get onAct() {
    return this.#onAct;
  }

  /** @param {((action: ViewAction) => Promise<ActOutcome>) | undefined} handler */
  set onAct(handler) {
    this.#onAct = handler;
    this.#updateControls();
  }

  /**
   * A token, or a function that gets one. The element calls the function again when the server refuses the token.
   * The element connects only once this is set. The empty string sends no token.
   */
  get token() {
    return this.#requester.source;
  }

  /** @param {TokenSource | undefined} source */
  set token(source) {
    if (source === this.token) return;
    // Frameworks pass a new function on each render, and that is no reason to reconnect.
    if (typeof source === "function" && typeof this.token === "function") {
      this.#requester.source = source;
      return;
    }
    this.#requester = new Requester(source);
    this.#reconnect();
  }

  /**
   * Shows a step's live text in the streams that want it.
   * @param {ViewProgress} progress
   */
  addProgress(progress) {
    const streams = this.#tree.all().filter(({ widget }) => widget.addProgress);
    if (streams.length === 0 || this.#frame?.ended) return;
    this.#guard.rememberLayout(this.#buttons());
    for (const { widget } of streams) widget.addProgress?.(progress);
  }

  connectedCallback() {
    document.addEventListener("visibilitychange", this.#reconnect);
    this.#reconnect();
  }

  disconnectedCallback() {
    document.removeEventListener("visibilitychange", this.#reconnect);
    this.#reconnect();
  }

  /**
   * @param {string} attribute
   * @param {string | null} oldValue
   * @param {string | null} newValue
   */
  attributeChangedCallback(attribute, oldValue, newValue) {
    if (oldValue === newValue) return;
    if (attribute !== "action") {
      // The old frame's controls must not act on the new execution, and its token may not fit.
      if (oldValue !== null) this.frame = undefined;
      this.#requester = new Requester(this.token);
      this.#reconnect();
    }
    this.#updateControls();
  }

  /** Drops everything that belongs to the view that was shown, including what the user typed into it. */
  #forgetSubject() {
    this.#content.replaceChildren();
    this.#tree = new WidgetTree(this.#content);
    this.#inFlight = undefined;
    this.#unconfirmed = undefined;
    this.#actionNotice.clear();
  }

  #dropProgress() {
    for (const { widget } of this.#tree.all()) widget.dropProgress?.();
  }

  #buttons() {
    return this.#tree.all().flatMap(({ widget }) => widget.control?.button ?? []);
  }

  /** @param {string} route */
  #viewUrl(route) {
    const name = this.getAttribute("name");
    if (!name) return undefined;
    const server = (this.getAttribute("server") ?? "").replace(/\/$/, "");
    return `${server}/v1/views/${encodeURIComponent(name)}/${route}`;
  }

  /** Closes the stream. It opens the next one in a microtask, so that several changes cost one connection. */
  #reconnect = () => {
    this.#connection?.abort();
    if (this.#isConnectQueued) return;
    this.#isConnectQueued = true;
    queueMicrotask(() => {
      this.#isConnectQueued = false;
      this.#connect();
    });
  };

  #connect() {
    this.#connectionNotice.clear();
    const url = this.#viewUrl("stream");
    // A hidden tab gives up its stream, because a browser opens only six HTTP/1.1 connections to a server.
    if (!url || this.token === undefined || !this.isConnected || document.hidden) return;
    const execution = this.getAttribute("execution");
    this.#connection = new AbortController();
    if (!this.#frame) this.#connectionNotice.show("neutral", "Loading…");
    void followView({
      url: execution ? `${url}?${new URLSearchParams({ execution })}` : url,
      requester: this.#requester,
      signal: this.#connection.signal,
      // Deltas are not stored, so the live text would have a gap where the stream was closed.
      onOpen: () => this.#dropProgress(),
      onFrame: (frame) => {
        this.#connectionNotice.clear();
        this.frame = frame;
      },
      onProgress: (progress) => this.addProgress(progress),
      onError: ({ code, message }) => {
        const tone = TRANSIENT_CODES.includes(code) ? "warning" : "danger";
        const text =
          code === "network" ? `${message} Reconnecting…` : `This view is not available: ${message}`;
        this.#connectionNotice.show(tone, text);
        this.#dispatch("loom-error", { code, message });
      },
    });
  }

  /**
   * Returns the function that sends actions, if there is one. A retry keeps its target even if the attributes change.
   * @returns {Submission["send"] | undefined}
   */
  #sender() {
    if (this.#onAct) return this.#onAct;
    const url = this.getAttribute("action") ?? this.#viewUrl("actions");
    if (!url) return undefined;
    const execution = this.getAttribute("execution") ?? undefined;
    const requester = this.#requester;
    return async (action) => {
      const response = await requester.request(url, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ execution, ...action }),
        signal: AbortSignal.timeout(ACTION_TIMEOUT_MS),
      });
      return response.json();
    };
  }

  /** Marks the controls with `aria-disabled`. The attribute `disabled` would take the focus from them. */
  #updateControls() {
    const canSend = this.#sender() !== undefined;
    const guardedMs = Math.max(
      this.#guard.remainingMs(),
      this.#lastActedAt + REACTION_MS - performance.now(),
    );
    for (const { widget, component } of this.#tree.all()) {
      if (!widget.control) continue;
      const { button } = widget.control;
      const isEnabled = canSend && "enabled" in component && component.enabled;
      if (!isEnabled) button.dataset.state = "disabled";
      else button.dataset.state = this.#inFlight ? "busy" : "ready";
      button.ariaDisabled = String(button.dataset.state !== "ready" || guardedMs > 0);
    }
    clearTimeout(this.#controlsTimer);
    if (guardedMs > 0) this.#controlsTimer = setTimeout(() => this.#updateControls(), guardedMs + 1);
  }

  /** @param {MouseEvent} click */
  #onClick(click) {
    const shown = this.#tree.all().find(({ widget }) => widget.control?.button === click.target);
    const control = shown?.widget.control;
    if (!shown || !control) return;
    click.preventDefault();
    const frame = this.#frame;
    const send = this.#sender();
    if (!frame || !send || control.button.dataset.state !== "ready") return;
    // Not every browser counts the taps of a double tap in `detail`.
    const isRepeat = click.detail > 1 || performance.now() - this.#lastActedAt < REACTION_MS;
    if (isRepeat) return;
    if (this.#guard.isMisdirected(click, control.button)) {
      this.#alert("warning", STALE_MESSAGE, this.#dismissal);
      return;
    }
    if (control.form && !control.form.reportValidity()) return;

    const { sequence, digest } = frame;
    /** @type {ViewAction} */
    const action = { component: shown.component.id, sequence, digest, actionId: newActionId() };
    if (control.values) action.values = control.values();
    /** @param {ViewAction} candidate */
    const intentOf = (candidate) => JSON.stringify([candidate.component, candidate.digest, candidate.values]);
    // A user who got no answer and presses the same control again means the same action.
    const earlier = this.#unconfirmed;
    void this.#submit(
      earlier && intentOf(earlier.action) === intentOf(action) ? earlier : { action, control, send },
    );
  }

  /** @param {Submission} submission */
  async #submit(submission) {
    this.#inFlight = submission;
    this.#unconfirmed = undefined;
    this.#lastActedAt = performance.now();
    this.#actionNotice.show("neutral", "Sending…");
    this.#updateControls();

    const { action } = submission;
    const result = await sendWithRetries(submission).catch(ViewError.from);
    // The element may show another execution by now.
    if (this.#inFlight === submission) {
      this.#inFlight = undefined;
      this.#updateControls();
      if (result instanceof ViewError) this.#showError(submission, result);
      else this.#showOutcome(submission, result);
    }
    if (result instanceof ViewError) {
      this.#dispatch("loom-error", { code: result.code, message: result.message, action });
    } else {
      this.#dispatch("loom-outcome", { action, outcome: result });
    }
  }

  /**
   * Shows a notice that the user must not miss. It is below the view, where it covers nothing, so this scrolls to it.
   * @param {Parameters<Notice["show"]>} message
   */
  #alert(...message) {
    const { element } = this.#actionNotice;
    this.#actionNotice.show(...message);
    const { top } = element.getBoundingClientRect();
    element.scrollIntoView({ block: "nearest", behavior: "instant" });
    if (element.getBoundingClientRect().top === top) return;
    // Another control may be under the pointer now.
    this.#lastActedAt = performance.now();
    this.#updateControls();
  }

  #dismissal = {
    label: "Dismiss",
    run: () => {
      // Without the notice the page may move, and a control must not get the second tap of a double tap.
      this.#lastActedAt = performance.now();
      this.#actionNotice.clear();
      this.#updateControls();
    },
  };

  /**
   * @param {Submission} submission
   * @param {ActOutcome} outcome
   */
  #showOutcome(submission, { status, error }) {
    if (status === "accepted" || status === "completed") {
      submission.control.clear?.(submission.action.values ?? {});
      this.#actionNotice.show("success", status === "accepted" ? "Sent." : "Done.");
    } else if (status === "running") {
      this.#offerResend(submission, "This was sent, and is still being handled.", "Check again");
    } else if (status === "expired") {
      const text = "This could not be handled in time, so nothing was done. Try again.";
      this.#alert("warning", text, this.#dismissal);
    } else {
      this.#alert("danger", `This failed: ${error?.message ?? status}`, this.#dismissal);
    }
  }

  /**
   * @param {Submission} submission
   * @param {ViewError} error
   */
  #showError(submission, { code, message }) {
    if (TRANSIENT_CODES.includes(code) || code === "damaged") {
      const text =
        "The server did not confirm this, so it may not have arrived. It is safe to send it again.";
      this.#offerResend(submission, text, "Send again");
    } else if (code === "conflict" && submission.mayHaveArrived) {
      // The server refused this attempt, but an earlier one may still be on its way.
      const text = `An earlier try may still take effect, so check before you act again: ${message}`;
      this.#offerResend(submission, text, "Check again");
    } else if (code === "conflict") {
      this.#alert("warning", `Nothing was done: ${message}`, this.#dismissal);
    } else {
      this.#alert("danger", `This was refused: ${message}`, this.#dismissal);
    }
  }

  /**
   * @param {Submission} submission
   * @param {string} text
   * @param {string} label
   */
  #offerResend(submission, text, label) {
    submission.mayHaveArrived = true;
    this.#unconfirmed = submission;
    this.#alert("warning", text, { label, run: () => void this.#submit(submission) });
  }

  /**
   * @param {string} type
   * @param {object} detail
   */
  #dispatch(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail, bubbles: true, composed: true }));
  }
}

// A page may load two copies of this file.
if (globalThis.customElements && !customElements.get("loom-view"))
  customElements.define("loom-view", LoomView);
