// A script that names no locale-sensitive method does not get their implementation. This file must name none.

export function computedNamesThrow() {
  return [new Date(0), 1234.5, 1n].map((value) => {
    try {
      return value[["toLocale", "String"].join("")]("de");
    } catch (error) {
      return error.message.replace(/^\S+/, "It");
    }
  });
}
computedNamesThrow.expected = Array(3).fill(
  "It is not in this bundle, because the script never spells its name",
);
