// Editors for a value to send: fields made from a JSON Schema, or else JSON text.

/** @typedef {{element: HTMLElement, read: () => Json | undefined}} Editor */

/** Empty text gives `null`. @param {string} label */
function jsonEditor(label) {
  const area = h("textarea", { rows: 3, spellcheck: false, placeholder: "null" });
  function read() {
    const text = area.value.trim() || "null";
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`That is not JSON: ${messageOf(error)}`, { cause: error });
    }
    return text;
  }
  return { element: field(label, area), read, area };
}

let radioGroups = 0;

/**
 * Nothing is chosen in advance, so that no answer is given by accident.
 * @param {string} name @param {Json} text The schema. @param {boolean} required
 * @returns {Editor | undefined} Nothing, unless the schema is a scalar's.
 */
function scalarEditor(name, text, required) {
  const schema = JSON.parse(text) ?? {};
  const types = [schema.type].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : undefined;
  const label = (typeof schema.title === "string" ? schema.title : name) + (required ? "" : " (optional)");
  const hint = typeof schema.description === "string" && schema.description;
  const choices = [...membersOf(membersOf(text).get("enum")).values()];
  if (choices.length > 0) {
    /** @type {[string, string][]} */
    const options = choices.map((it) => [it, it[0] === '"' ? JSON.parse(it) : it]);
    const menu = select([["", "Choose…"], ...options], { required });
    return { element: field(label, menu, hint), read: () => menu.value || undefined };
  }
  if (type === "boolean") {
    const group = { type: "radio", name: `choice-${radioGroups++}`, required };
    const [yes, no] = ["true", "false"].map((value) => h("input", group, { value }));
    const choice = h("div.row", h("label.choice", yes, "Yes"), h("label.choice", no, "No"));
    const element = h("fieldset.field", h("legend", label), choice, hint && h("small", hint));
    return { element, read: () => [yes, no].find((it) => it.checked)?.value };
  }
  if (type === "string") {
    const input = h("input");
    const read = () => (input.value || required ? JSON.stringify(input.value) : undefined);
    return { element: field(label, input, hint), read };
  }
  if (type === "integer" || type === "number") {
    // A number input would round.
    const pattern = `-?(0|[1-9]\\d*)${type === "number" ? "(\\.\\d+)?([eE][+\\-]?\\d+)?" : ""}`;
    const input = h("input", { required, pattern, title: type === "number" ? "A number" : "An integer" });
    return { element: field(label, input, hint), read: () => input.value || undefined };
  }
  return undefined;
}

/** @param {Json} text The schema. @returns {Editor | undefined} Nothing, unless it is a scalar's or a flat object's. */
function schemaEditor(text) {
  const properties = [...membersOf(membersOf(text).get("properties"))];
  if (properties.length === 0) return scalarEditor("Answer", text, true);
  const required = [JSON.parse(text).required].flat();
  const editors = properties.map(([name, it]) => scalarEditor(name, it, required.includes(name)));
  if (!editors.every((editor) => !!editor)) return undefined;
  return {
    element: h("div.stack", ...editors.map((editor) => editor.element)),
    read: () => objectOf(editors.map((editor, index) => [properties[index][0], editor.read()])),
  };
}

/** @param {Json} [schema] @returns {Editor & {toggle?: HTMLElement}} */
function answerEditor(schema) {
  const text = jsonEditor("Answer, as JSON");
  if (!schema) return text;
  const asText = h("div.stack", text.element, h("details", h("summary", "Schema"), jsonView(schema)));
  const fields = schema.length < 64_000 ? schemaEditor(schema) : undefined;
  if (!fields) return { element: asText, read: text.read };
  const element = h("div", fields.element);
  const toggle = button("Edit as JSON", () => {
    const toText = !asText.parentNode;
    if (toText) text.area.value = fields.read() ?? "";
    element.replaceChildren(toText ? asText : fields.element);
    toggle.textContent = toText ? "Use the form" : "Edit as JSON";
  });
  return { element, toggle, read: () => (asText.parentNode ? text : fields).read() };
}
