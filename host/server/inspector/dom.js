// Building and updating the page. Text only ever becomes text nodes.

/**
 * Makes an element from `tag.class.class`, optional properties, and children.
 * @template {string} T
 * @param {T} selector
 * @param {(Child | Record<string, unknown>)[]} parts
 * @returns {(T extends `${infer Tag}.${string}` ? Tag : T) extends infer Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement}
 */
function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const part of /** @type {unknown[]} */ (parts).flat(8)) {
    if (part instanceof Node || typeof part === "string") element.append(part);
    else if (part) Object.assign(element, part);
  }
  return /** @type {any} */ (element);
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Leaves equal text alone, so that a selection in it survives. @param {Element} element @param {string} text */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const nodeKeys = new WeakMap();

/**
 * Makes `parent` hold `items`. A node whose key is unchanged is not touched, so it keeps its focus,
 * selection and whatever was typed. Focus in a replaced node passes to the one with the same `data-focus`.
 * @param {Element} parent
 * @param {(Keyed | false | undefined)[]} items
 */
function sync(parent, items) {
  const focused = document.activeElement;
  const old = new Map([...parent.children].map((node) => [nodeKeys.get(node), node]));
  const nodes = items
    .filter((item) => !!item)
    .map(([key, make]) => {
      const node = old.get(key) ?? make();
      old.delete(key);
      nodeKeys.set(node, key);
      return node;
    });
  const kept = new Set(nodes);
  for (const node of Array.from(parent.children)) if (!kept.has(node)) node.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
  if (focused instanceof HTMLElement && !focused.isConnected) {
    const heir = rowsIn(parent).find((it) => it.dataset.focus === focused.dataset.focus);
    (heir ?? byId("main")).focus({ preventScroll: true });
  }
}

/** Marks a row's control, for `sync` and the arrow keys. @template {HTMLElement} T @param {string | number} name @param {T} element */
function rowControl(name, element) {
  element.dataset.focus = String(name);
  return element;
}

/** @param {Element} parent */
function rowsIn(parent) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("[data-focus]")]);
}

/** @param {string} label @param {() => unknown} onclick @param {Record<string, unknown>} [properties] */
function button(label, onclick, properties) {
  return h("button", { type: "button", onclick }, properties, label);
}

/** @param {string} label @param {Child} control @param {Child} [hint] */
function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

/** @param {[value: string, label: string][]} options @param {Record<string, unknown>} [properties] */
function select(options, properties) {
  return h(
    "select",
    options.map(([value, label]) => h("option", { value }, label)),
    properties,
  );
}

/**
 * A form that runs `act` once at a time, and shows what it throws.
 * @param {() => unknown} act
 * @param {Child[]} children
 */
function actionForm(act, ...children) {
  const problem = h("p.problem", { role: "alert" });
  const form = h("form", children, problem);
  form.onsubmit = async (event) => {
    event.preventDefault();
    // Not `disabled`, which would drop the focus.
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    problem.textContent = "";
    try {
      await act();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    form.ariaBusy = null;
  };
  return form;
}

/**
 * Asks before running `act`. The dialog is outside the page's content, which a refresh may replace.
 * @param {string} title @param {Child} body @param {HTMLElement} submit @param {() => Promise<unknown>} act
 */
function confirmThen(title, body, submit, act) {
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const back = button("Go back", () => dialog.close());
  const run = () => act().then(() => dialog.close());
  dialog.append(actionForm(run, h("h2", title), body, h("div.row.end", back, submit)));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} text */
function toast(text) {
  const note = byId("toasts").appendChild(h("p", text));
  setTimeout(() => note.remove(), 6000);
}

/** @param {string} name @param {Blob} content */
function download(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} title @param {Child[]} children */
function card(title, ...children) {
  return h("section.card", { ariaLabel: title }, h("h2", title), children);
}

/** @param {Child[]} headings @param {HTMLElement} body */
function table(headings, body) {
  const cells = headings.map((heading) => h("th", { scope: "col" }, heading));
  return h("div.scroll", h("table", h("thead", h("tr", cells)), body));
}

/** @param {Child[]} headings @param {Child[][]} rows */
function tableOf(headings, rows) {
  const line = (/** @type {Child[]} */ cells) => h("tr", ...cells.map((cell) => h("td", cell)));
  return table(headings, h("tbody", rows.map(line)));
}

/** Terms and their values, less those that have none. @param {[string, Child][]} terms */
function facts(terms) {
  return h("dl.facts", ...terms.map(([term, it]) => !!it && h("div", h("dt", term), h("dd", it))));
}

/** Buttons and a box that move a window of `size` over `total` things. @param {string} noun @param {number} size @param {(from: number) => void} go */
function pager(noun, size, go) {
  let [from, total] = [0, 0];
  const last = () => Math.max(0, Math.ceil(total / size) - 1) * size;
  const move = (/** @type {number} */ to) => go(Math.max(0, Math.min(Math.trunc(to), last())));
  const label = h("span.muted.grow");
  const jump = h("input", { type: "number", min: 0, placeholder: "Go to", ariaLabel: `Go to ${noun}` });
  jump.onchange = () => jump.value && move(jump.valueAsNumber);
  const element = h("div.pager.row.small", { hidden: true }, label, jump, [
    button("First", () => move(0)),
    button("Previous", () => move(from - size)),
    button("Next", () => move(from + size)),
    button("Last", () => move(last())),
  ]);
  /** @param {number} start @param {number} all */
  function show(start, all) {
    [from, total] = [start, all];
    element.hidden = total <= size && from === 0;
    setText(label, `${count(from)}–${count(Math.min(from + size, total) - 1)} of ${count(total)} ${noun}s`);
  }
  return { element, show };
}
