// Tests of the inspector's sign-in with an OpenID Connect provider. Run them with:
// LOOM=target/debug/loom node --test tests/browser/sign-in.test.js
// With SCREENSHOTS=FOLDER the test also writes a picture of the form there.

import assert from "node:assert/strict";
import { createHash, generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { after, before } from "node:test";
import { Project } from "./harness.js";
import { MARKUP, browserTest, press } from "./tabs.js";

/** A stand-in for a provider. It signs in whoever `user` is, and gives a token only for the right verifier. */
class Provider {
  #keys = generateKeyPairSync("rsa", { modulusLength: 2048 });
  /** The authorization request behind each code that has not been redeemed. */
  #requests = new Map();
  /** The claims of whoever signs in next, or `undefined` if they refuse. */
  user;
  redemptions = 0;

  async start() {
    this.server = createServer((request, response) => this.#respond(request, response));
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.issuer = `http://127.0.0.1:${this.server.address().port}`;
  }

  async #respond(request, response) {
    const url = new URL(request.url, this.issuer);
    if (url.pathname === "/authorize") {
      response.writeHead(302, { location: this.#authorize(url.searchParams) }).end();
      return;
    }
    const documents = {
      "/.well-known/openid-configuration": () => ({
        issuer: this.issuer,
        jwks_uri: `${this.issuer}/keys`,
        authorization_endpoint: `${this.issuer}/authorize`,
        token_endpoint: `${this.issuer}/token`,
      }),
      "/keys": () => ({ keys: [{ ...this.#keys.publicKey.export({ format: "jwk" }), kid: "k" }] }),
      "/token": async () => this.#redeem(new URLSearchParams(await text(request))),
    };
    const body = (await documents[url.pathname]?.()) ?? { error: "invalid_grant" };
    response.writeHead(body.error ? 400 : 200, { "access-control-allow-origin": host.url ?? "null" });
    response.end(JSON.stringify(body));
  }

  #authorize(query) {
    const code = randomUUID();
    this.#requests.set(code, query);
    const outcome = this.user ? { code } : { error: "access_denied", error_description: MARKUP };
    return `${query.get("redirect_uri")}?${new URLSearchParams({ ...outcome, state: query.get("state") })}`;
  }

  #redeem(form) {
    this.redemptions += 1;
    const asked = this.#requests.get(form.get("code"));
    this.#requests.delete(form.get("code"));
    const challenge = createHash("sha256").update(form.get("code_verifier")).digest("base64url");
    const isValid =
      form.get("grant_type") === "authorization_code" &&
      asked?.get("response_type") === "code" &&
      asked.get("code_challenge_method") === "S256" &&
      asked.get("code_challenge") === challenge &&
      ["client_id", "redirect_uri"].every((name) => asked.get(name) === form.get(name));
    if (!isValid) return undefined;
    const exp = Math.floor(Date.now() / 1000) + 3600;
    const claims = { iss: this.issuer, aud: asked.get("audience"), exp, ...this.user };
    const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
    const signed = `${encode({ alg: "RS256", kid: "k" })}.${encode(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), this.#keys.privateKey).toString("base64url");
    return { access_token: `${signed}.${signature}`, token_type: "Bearer" };
  }
}

const provider = new Provider();
const host = new Project();

before(async () => {
  await provider.start();
  const config = `
    issuer = "${provider.issuer}"
    audience = "loom"
    inspector = { client-id = "inspector</script>", parameters = { audience = "loom" } }
    rules = [{ claim = "groups", value = "support", allow = ["read"] }]`;
  fs.writeFileSync(host.path("oidc.toml"), config);
  await host.serve("--oidc", "oidc.toml");
});

after(async () => {
  await host.remove();
  provider.server.close();
});

browserTest("a user signs in by authorization code with PKCE", async (page) => {
  const waitForAlert = (words) => page.getByRole("alert").getByText(words).waitFor();
  const signIn = () => press(page, "Sign in with 127.0.0.1");

  await page.goto(`${host.url}/?code=planted&state=guessed`);
  await waitForAlert("was not started in this tab");
  assert.equal(provider.redemptions, 0);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/sign-in.png` });

  await signIn();
  await waitForAlert(MARKUP);

  provider.user = { sub: "eve", groups: ["sales"] };
  await signIn();
  await waitForAlert('no rule of this server gives "eve" access');

  provider.user = { sub: "ada", groups: ["support"] };
  await page.goto(`${host.url}/#/stats`);
  await signIn();
  await page.getByText("oidc:ada").waitFor();
  assert.equal(page.url(), `${host.url}/#/stats`);
  assert.equal(await page.getByRole("link", { name: "Storage" }).count(), 0);

  await press(page, "Sign out");
  await page.getByLabel("Token").fill(host.token);
  await press(page, "Use the token");
  await page.getByRole("link", { name: "Storage" }).waitFor();
});
