/** What the router gives to a page. */
export interface PageContext {
  /** The query in the URL's fragment. */
  query: URLSearchParams;
  /** Aborted when the user leaves the page. */
  signal: AbortSignal;
}
