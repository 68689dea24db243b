// Users' values stay JSON text from the server to the screen and back. So every digit and the order
// of keys survive, and a huge value costs one scan, not a tree of objects.

/** The fields of the API's answers that hold users' values. */
const RAW_FIELDS = new Set(
  "input output payload view answerSchema data before after surfaces a b".split(" "),
);

/** Where the string that opens at `start` ends. @param {string} text @param {number} start */
function endOfString(text, start) {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let slashes = 0;
    while (text[at - 1 - slashes] === "\\") slashes++;
    if (slashes % 2 === 0) return at + 1;
  }
  return text.length;
}

/** The comma or bracket that follows the value at `start`. @param {string} text @param {number} start */
function endOfValue(text, start) {
  for (let at = start, depth = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at) - 1;
    else if (char === "{" || char === "[") depth++;
    else if (char === "}" || char === "]" ? depth-- === 0 : char === "," && depth === 0) return at;
  }
  return text.length;
}

/** Parses an answer, leaving users' values as text. @param {string} text @returns {any} */
function parseAnswer(text) {
  /** @type {Json[]} */
  const values = [];
  let [skeleton, copied] = ["", 0];
  for (let at = text.indexOf('"'); at >= 0;) {
    let end = endOfString(text, at);
    if (text[end] === ":" && RAW_FIELDS.has(text.slice(at + 1, end - 1))) {
      skeleton += text.slice(copied, end + 1) + values.length;
      copied = endOfValue(text, end + 1);
      values.push(text.slice(end + 1, copied).trim());
      end = copied;
    }
    at = text.indexOf('"', end);
  }
  return JSON.parse(skeleton + text.slice(copied), (key, it) => (RAW_FIELDS.has(key) ? values[it] : it));
}

/** An object's fields, or an array's items by index. Other values have none. @param {Json} [text] */
function membersOf(text = "") {
  /** @type {Map<string, Json>} */
  const members = new Map();
  if (text[0] !== "{" && text[0] !== "[") return members;
  for (let at = 1; at < text.length;) {
    const end = endOfValue(text, at);
    const member = text.slice(at, end).trim();
    if (member && text[0] === "[") members.set(String(members.size), member);
    else if (member) {
      const key = member.slice(0, endOfString(member, 0));
      members.set(JSON.parse(key), member.slice(member.indexOf(":", key.length) + 1).trim());
    }
    at = end + 1;
  }
  return members;
}

/** An object, less the fields that have no value. @param {[string, Json | undefined][]} fields */
function objectOf(fields) {
  const given = fields.filter(([, value]) => value !== undefined);
  return `{${given.map(([name, value]) => `${JSON.stringify(name)}:${value}`).join(",")}}`;
}

/** Indents and colours JSON, which may be cut off anywhere. @param {Json} text */
function highlight(text) {
  const code = h("code");
  const tokens = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 24))}`;
  for (const [token, string, colon] of text.matchAll(tokens)) {
    if (colon) code.append(h("span.key", string), ": ");
    else if (string) code.append(h("span.string", string));
    else if (token === ",") code.append(token + line());
    else if (token === "{" || token === "[") {
      depth++;
      code.append(token + line());
    } else if (token === "}" || token === "]") {
      depth--;
      code.append(line() + token);
    } else code.append(h("span.literal", token));
  }
  return code;
}

/** Shows a value, or the start of a large one with a way to get the rest. @param {Json} text */
function jsonView(text) {
  const [first, most] = [4000, 64_000];
  const block = h("pre", { tabIndex: 0 }, highlight(text.slice(0, first)));
  if (text.length <= first) return h("div.json", block);
  const note = (/** @type {number} */ shown) =>
    `${count(Math.min(shown, text.length))} of ${count(text.length)} characters`;
  const size = h("span.muted", note(first));
  const more = button("Show more", () => {
    block.replaceChildren(highlight(text.slice(0, most)));
    size.textContent = note(most);
    block.focus();
    more.remove();
  });
  const save = button("Download", () =>
    download("value.json", new Blob([text], { type: "application/json" })),
  );
  return h("div.json", block, h("div.row.small", size, more, save));
}

/** A key for `sync` that stays short however large its parts are. @param {unknown[]} parts */
function keyOf(...parts) {
  return JSON.stringify(parts, (_, it) =>
    typeof it === "string" && it.length > 65_000 ? `${it.length} ${it.slice(0, 64_000)}` : it,
  );
}
