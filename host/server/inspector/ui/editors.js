// Editors for a value that the user sends. An editor is either a text area for JSON, or fields that are
// generated from a JSON Schema.

/** @import { JsonText } from "inspector/api/types.js" */
import { jsonFields, jsonItems, jsonObject } from "inspector/api/json.js";
import { button, field, unchosenSelect } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorMessage } from "inspector/ui/errors.js";
import { jsonView } from "inspector/ui/json-view.js";

/**
 * @typedef {object} Editor
 * @property {HTMLElement} element
 * @property {() => JsonText | undefined} read Returns undefined if the user has entered no value.
 */

/** @typedef {{label: string, hint: string | undefined, required: boolean}} FieldOptions */

/** A schema of this size or more gets no generated fields. */
const MAX_SCHEMA_CHARS = 64_000;

const INTEGER_PATTERN = "-?(0|[1-9]\\d*)";
const NUMBER_PATTERN = `${INTEGER_PATTERN}(\\.\\d+)?([eE][+\\-]?\\d+)?`;

/** Each group of radio buttons needs a name of its own. */
let nextRadioGroup = 0;

/**
 * Throws unless `text` is valid JSON.
 * @param {string} text
 * @param {string} complaint The start of the error's message.
 */
export function checkJson(text, complaint) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`${complaint}: ${errorMessage(error)}`, { cause: error });
  }
}

/**
 * Makes a text area for any JSON value. Empty text is read as `null`.
 * @param {string} label
 */
export function jsonEditor(label) {
  const textarea = h("textarea", { rows: 3, spellcheck: false, placeholder: "null" });
  function read() {
    const text = textarea.value.trim() || "null";
    checkJson(text, "That is not JSON");
    return text;
  }
  return { element: field(label, textarea), read, textarea };
}

/**
 * @param {JsonText[]} choices
 * @param {FieldOptions} options
 * @returns {Editor}
 */
function enumEditor(choices, { label, hint, required }) {
  const options = choices.map((value) => ({ value, label: value[0] === '"' ? JSON.parse(value) : value }));
  const menu = unchosenSelect(options, { required });
  return { element: field(label, menu, hint), read: () => menu.value || undefined };
}

/**
 * @param {FieldOptions} options
 * @returns {Editor}
 */
function booleanEditor({ label, hint, required }) {
  const name = `choice-${nextRadioGroup++}`;
  const yes = h("input", { type: "radio", name, required, value: "true" });
  const no = h("input", { type: "radio", name, required, value: "false" });
  const choices = h("div.row", h("label.choice", yes, "Yes"), h("label.choice", no, "No"));
  return {
    element: h("fieldset.field", h("legend", label), choices, hint && h("small", hint)),
    read: () => [yes, no].find((radio) => radio.checked)?.value,
  };
}

/**
 * @param {FieldOptions} options
 * @returns {Editor}
 */
function stringEditor({ label, hint, required }) {
  const input = h("input");
  return {
    element: field(label, input, hint),
    read: () => (input.value || required ? JSON.stringify(input.value) : undefined),
  };
}

/**
 * @param {{pattern: string, title: string}} format
 * @param {FieldOptions} options
 * @returns {Editor}
 */
function numberEditor(format, { label, hint, required }) {
  // This is a text input, because a number input would round a long number.
  const input = h("input", { required }, format);
  return { element: field(label, input, hint), read: () => input.value || undefined };
}

/**
 * Makes the field for a scalar, or returns undefined if the schema describes something else. The field starts
 * with nothing chosen, so that the user cannot give an answer by accident.
 * @param {string} name
 * @param {JsonText} schemaText
 * @param {boolean} required
 */
function scalarEditor(name, schemaText, required) {
  const schema = JSON.parse(schemaText) ?? {};
  const title = typeof schema.title === "string" ? schema.title : name;
  const options = {
    label: required ? title : `${title} (optional)`,
    hint: typeof schema.description === "string" ? schema.description : undefined,
    required,
  };

  const choices = jsonItems(jsonFields(schemaText).get("enum"));
  if (choices.length > 0) return enumEditor(choices, options);

  const types = [schema.type].flat().filter((type) => type !== "null");
  if (types.length !== 1) return undefined;
  switch (types[0]) {
    case "boolean":
      return booleanEditor(options);
    case "string":
      return stringEditor(options);
    case "integer":
      return numberEditor({ pattern: INTEGER_PATTERN, title: "An integer" }, options);
    case "number":
      return numberEditor({ pattern: NUMBER_PATTERN, title: "A number" }, options);
    default:
      return undefined;
  }
}

/**
 * Makes the fields for a scalar or for an object of scalars. Returns undefined for any other schema.
 * @param {JsonText} schemaText
 * @returns {Editor | undefined}
 */
function schemaEditor(schemaText) {
  const properties = jsonFields(jsonFields(schemaText).get("properties"));
  if (properties.size === 0) return scalarEditor("Answer", schemaText, true);

  const requiredNames = [JSON.parse(schemaText).required].flat();
  /** @type {(Editor & {name: string})[]} */
  const editors = [];
  for (const [name, propertySchema] of properties) {
    const editor = scalarEditor(name, propertySchema, requiredNames.includes(name));
    if (!editor) return undefined;
    editors.push({ ...editor, name });
  }
  return {
    element: h("div.stack", ...editors.map((editor) => editor.element)),
    read: () => jsonObject(editors.map((editor) => [editor.name, editor.read()])),
  };
}

/**
 * Makes the editor for a gate's answer. If the schema allows generated fields, the editor also has a `toggle`
 * button that switches between the fields and JSON text. The caller places that button.
 * @param {JsonText} [schemaText]
 * @returns {Editor & {toggle?: HTMLElement}}
 */
export function answerEditor(schemaText) {
  const json = jsonEditor("Answer, as JSON");
  if (!schemaText) return json;

  const schemaDetails = h("details", h("summary", "Schema"), jsonView(schemaText));
  const jsonWithSchema = h("div.stack", json.element, schemaDetails);
  const fields = schemaText.length < MAX_SCHEMA_CHARS ? schemaEditor(schemaText) : undefined;
  if (!fields) return { element: jsonWithSchema, read: json.read };

  let isEditingJson = false;
  const element = h("div", fields.element);
  const toggle = button("Edit as JSON", () => {
    isEditingJson = !isEditingJson;
    if (isEditingJson) json.textarea.value = fields.read() ?? "";
    element.replaceChildren(isEditingJson ? jsonWithSchema : fields.element);
    toggle.textContent = isEditingJson ? "Use the form" : "Edit as JSON";
  });
  return { element, toggle, read: () => (isEditingJson ? json.read() : fields.read()) };
}
