// Splits a canonical language tag into its subtags and Unicode keywords, and joins them again.

export interface TagParts {
  language: string;
  script?: string;
  region?: string;
  /** The variants, each with its leading hyphen. */
  variants: string;
  /** The keywords of the `-u-` extension. A keyword that stands alone has the value `""`. */
  keywords: Partial<Record<string, string>>;
  /** The other extensions, each with its leading hyphen. */
  extensions: string[];
}

const BASE_NAME = /^([a-z]+)(?:-([A-Z][a-z]{3}))?(?:-([A-Z]{2}|\d{3})(?!\w))?((?:-\w{4,})*)/;

export function splitTag(tag: string): TagParts {
  const [base, language, script, region, variants] = BASE_NAME.exec(tag)!;
  const parts: TagParts = { language, script, region, variants, keywords: {}, extensions: [] };
  for (const extension of tag.slice(base.length).match(/-x-.*|-\w(-\w{2,})+/g) ?? []) {
    if (!extension.startsWith("-u-")) {
      parts.extensions.push(extension);
      continue;
    }
    for (const [, key, value] of extension.matchAll(/-(\w\w)(?!\w)((?:-\w{3,})*)/g)) {
      parts.keywords[key] = value.slice(1);
    }
  }
  return parts;
}

export function baseName({ language, script, region, variants }: TagParts): string {
  return [language, script, region].filter(Boolean).join("-") + variants;
}

/** Returns the `-u-` extension that holds `keywords`, or `""` if none has a value. */
export function unicodeExtension(keywords: TagParts["keywords"]): string {
  let extension = "";
  for (const key of Object.keys(keywords).toSorted()) {
    const value = keywords[key];
    if (value !== undefined) extension += value === "" || value === "true" ? `-${key}` : `-${key}-${value}`;
  }
  return extension && `-u${extension}`;
}
