// Reads the CLDR packages, which are installed in the current folder.

import { existsSync, readFileSync } from "node:fs";

export function readJson(path) {
  return JSON.parse(readFileSync(`node_modules/${path}.json`, "utf8"));
}

export function supplemental(name) {
  return readJson(`cldr-core/supplemental/${name}`).supplemental;
}

/** Returns a locale's part of a file in the package `cldr-NAME-full`, or `undefined` if there is no such file. */
export function localeFile(name, locale, file) {
  const path = `cldr-${name}-full/main/${locale}/${file}`;
  return existsSync(`node_modules/${path}.json`) ? readJson(path).main[locale] : undefined;
}

/** Returns the entries of `object` whose keys match `pattern`. The pattern's first group is the new key. */
export function pick(object, pattern) {
  const picked = {};
  for (const key in object) {
    const match = pattern.exec(key);
    if (match) picked[match[1]] = object[key];
  }
  return picked;
}

/** Returns the forms of a text by plural category, without those that equal the form for `other`. */
export function pluralForms(object, prefix) {
  const forms = {};
  const other = object[`${prefix}-count-other`];
  for (const category of ["0", "1", "zero", "one", "two", "few", "many"]) {
    const form = object[`${prefix}-count-${category}`];
    if (form !== undefined && form !== other) forms[category] = form;
  }
  return { ...forms, other };
}

/** Flattens a tree whose paths are the names of time zones. */
export function byZone(tree, isLeaf, prefix = "") {
  return Object.entries(tree ?? {}).flatMap(([name, node]) =>
    isLeaf(node) ? [[prefix + name, node]] : byZone(node, isLeaf, `${prefix}${name}/`),
  );
}
