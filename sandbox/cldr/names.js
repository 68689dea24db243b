// Extracts the names of languages, regions and scripts, for `Intl.DisplayNames`.

import { localeFile, pick } from "./source.js";

export function nameSections(locale) {
  const read = (file) => localeFile("localenames", locale, file)?.localeDisplayNames;
  const names = (file) => pick(read(file)?.[file], /^((?!.*-alt-|.*-menu-).+|.+-alt-short)$/);
  return {
    languages: { ...names("languages"), ...read("localeDisplayNames")?.localeDisplayPattern },
    regions: names("territories"),
    scripts: names("scripts"),
  };
}
