// Signing in with an OpenID Connect provider, by authorization code with PKCE (RFC 7636).
//
// The inspector is a public client: it has no secret, and the browser itself trades the code for a token.

/**
 * @typedef {object} Provider
 * @property {string} issuer
 * @property {string} clientId
 * @property {string[]} scopes
 * @property {Record<string, string>} parameters
 * @property {boolean} useIdToken
 * @property {string | null} authorizationEndpoint
 * @property {string | null} tokenEndpoint
 */

/**
 * What this tab remembers while the browser is at the provider.
 * @typedef {{state: string, verifier: string, fragment: string}} Attempt
 */

const ATTEMPT_KEY = `loom.sign-in ${location.pathname}`;
const REDIRECT_URI = location.origin + location.pathname;

/**
 * Returns the provider that the server has written into the page, if it has one.
 * @returns {Provider | null}
 */
export function configuredProvider() {
  return JSON.parse(document.getElementById("provider")?.textContent ?? "null");
}

/** @param {Uint8Array} bytes */
function base64Url(bytes) {
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

function randomText() {
  return base64Url(crypto.getRandomValues(new Uint8Array(32)));
}

/**
 * Sends the browser to the provider.
 * @param {Provider} provider
 */
export async function beginSignIn(provider) {
  if (!isSecureContext) throw new Error("Signing in with the provider needs HTTPS, or localhost.");
  if (!provider.authorizationEndpoint) {
    throw new Error("The server has not found the provider's sign-in page. Reload to try again.");
  }
  /** @type {Attempt} */
  const attempt = { state: randomText(), verifier: randomText(), fragment: location.hash };
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const parameters = {
    ...provider.parameters,
    response_type: "code",
    client_id: provider.clientId,
    redirect_uri: REDIRECT_URI,
    scope: provider.scopes.join(" "),
    state: attempt.state,
    code_challenge: base64Url(new Uint8Array(challenge)),
    code_challenge_method: "S256",
  };
  const url = new URL(provider.authorizationEndpoint);
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify(attempt));
  location.assign(url);
}

/** True if the provider has just sent the browser back. */
export function isReturningFromProvider() {
  const query = new URLSearchParams(location.search);
  return query.has("code") || query.has("error");
}

/**
 * Takes the provider's response out of the address, and returns the token that its code is good for.
 * @param {Provider} provider
 * @returns {Promise<string>}
 */
export async function finishSignIn(provider) {
  const response = new URLSearchParams(location.search);
  /** @type {Attempt | null} */
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT_KEY) ?? "null");
  sessionStorage.removeItem(ATTEMPT_KEY);
  history.replaceState(null, "", location.pathname + (attempt?.fragment ?? ""));

  // Without this check, a link could sign the user in as somebody else. RFC 9207 defines `iss`.
  const issuer = response.get("iss") ?? provider.issuer;
  if (!attempt || response.get("state") !== attempt.state || issuer !== provider.issuer) {
    throw new Error("This sign-in was not started in this tab. Sign in again.");
  }
  const code = response.get("code");
  if (code === null) throw refusal(response.get("error_description") ?? response.get("error"));
  return redeem(provider, code, attempt.verifier);
}

/**
 * @param {Provider} provider
 * @param {string} code
 * @param {string} verifier
 */
async function redeem(provider, code, verifier) {
  const unreachable = new Error(`The provider cannot be reached, or does not allow ${location.origin}.`);
  if (!provider.tokenEndpoint) throw unreachable;
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    client_id: provider.clientId,
    redirect_uri: REDIRECT_URI,
    code,
    code_verifier: verifier,
  });
  // Under the page's own policy, `no-referrer`, some browsers send `Origin: null`.
  const options = { method: "POST", body, referrerPolicy: /** @type {const} */ ("strict-origin") };
  const response = await fetch(provider.tokenEndpoint, options).catch(() => {
    throw unreachable;
  });
  const tokens = await response.json().catch(() => ({}));
  const token = provider.useIdToken ? tokens.id_token : tokens.access_token;
  if (response.ok && typeof token === "string") return token;
  throw refusal(tokens.error_description ?? tokens.error);
}

/** @param {string | null | undefined} reason */
function refusal(reason) {
  return new Error(`The provider has refused the sign-in: ${reason ?? "it sent no token"}`);
}
