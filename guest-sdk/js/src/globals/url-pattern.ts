// `URLPattern`, which comes from urlpattern-polyfill.

// An import would bring in the package's type declarations, which clash with TypeScript's own.
declare function require(name: "urlpattern-polyfill/urlpattern"): { URLPattern: unknown };

export const { URLPattern } = require("urlpattern-polyfill/urlpattern");
