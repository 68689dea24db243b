// `Intl`, and the built-in methods that depend on a locale. They are implemented in `../intl`.

export { namespace as Intl } from "../intl/namespace.ts";
export {
  formatBigInt as "BigInt.prototype.toLocaleString",
  formatDate as "Date.prototype.toLocaleDateString",
  formatDateAndTime as "Date.prototype.toLocaleString",
  formatElements as "Array.prototype.toLocaleString",
  // All typed arrays inherit from this prototype, which has no global name.
  formatElements as "Int8Array.__proto__.prototype.toLocaleString",
  formatNumber as "Number.prototype.toLocaleString",
  formatTime as "Date.prototype.toLocaleTimeString",
  localeCompare as "String.prototype.localeCompare",
  toLocaleLowerCase as "String.prototype.toLocaleLowerCase",
  toLocaleUpperCase as "String.prototype.toLocaleUpperCase",
} from "../intl/methods.ts";
