//! JWTs from an OpenID Connect provider, and the inspector's sign-in.

pub mod provider;

use std::process::Command;

use provider::{Provider, SigningKey};
use serde_json::{Value, json};

use crate::support::{ops::*, project::Project, repository, until};

const RULES: &str = "
[[rules]]
claim = 'groups'
value = 'admins'
allow = ['operate']

[[rules]]
claim = 'realm.roles'
value = 'member'
allow = ['start', 'read']
tenant-claim = 'https://shop.example/org'

[[rules]]
claim = 'scope'
value = 'loom:answer'
allow = ['answer']
tenant-claim = 'https://shop.example/org'

[[rules]]
claim = 'email'
value = 'ada@shop.example'
allow = ['cancel']
flows = ['echo']
";

#[test]
fn claims_decide_the_grant_and_the_log_names_the_subject() {
    let project = Project::new();
    let provider = Provider::start();
    provider.configure(&project, &format!("min-refresh = '1h'\nrefresh = '1h'\n{RULES}"));
    let server = project.serve(&["--oidc", "oidc.toml"]);
    let holder = |claims: Value| server.with_token(&provider.jwt(claims));
    let grant = |claims: Value| holder(claims).get("/v1/whoami").ok()["grant"].take();
    let member = |org: Value| json!({"realm": {"roles": ["member"]}, "https://shop.example/org": org});
    let email = |verified: Value| json!({"email": "ada@shop.example", "email_verified": verified});

    assert_eq!(
        grant(json!({"groups": ["x", "admins"], "aud": ["mail", "loom"]})),
        json!({"actions": ["operate"]})
    );
    assert_eq!(grant(email(json!(true))), json!({"actions": ["cancel"], "flows": ["echo"]}));
    let mut several = member(json!("acme"));
    several["scope"] = json!("openid loom:answer");
    several["email"] = json!("ada@shop.example");
    several["email_verified"] = json!(true);
    assert_eq!(grant(several.clone()), json!({"actions": ["start", "read", "answer"], "tenant": "acme"}));
    for claims in [
        json!({}),
        json!({"groups": "users admins"}),
        json!({"groups": ["administrators"]}),
        email(json!(false)),
        email(Value::Null),
        member(Value::Null),
        member(json!("")),
        member(json!(["acme"])),
        member(json!("acme~~x")),
    ] {
        holder(claims).get("/v1/whoami").refused(403, "no rule");
    }

    let user = holder(several);
    user.post("/v1/executions", json!({"flow": "echo"})).refused(404, "loom tenant create");
    holder(json!({"groups": ["admins"]})).post("/v1/tenants/acme", json!({})).ok();
    user.run("e", json!([call(gate("g"))]));
    let minted =
        user.post("/v1/scoped-tokens", json!({"execution": "e", "allow": ["answer"], "expires": "2d"})).ok();
    assert_eq!(minted["expiresAt"], user.get("/v1/whoami").ok()["expiresAt"], "it ends with the JWT");
    let scoped = server.with_token(minted["token"].as_str().unwrap());
    scoped.post("/v1/executions/e/resume", json!({"gate": "g"})).ok();
    user.result("e");
    let state = project.show("acme~~e");
    assert_eq!(state["owner"], "oidc:ada");
    assert_eq!(state["ownerIdentity"], json!({"issuer": provider.issuer, "subject": "ada"}));
    assert_eq!(
        project.events_of("acme~~e", "EXECUTION_RESUMED")[0]["metadata"]["identity"],
        json!({"issuer": provider.issuer, "subject": "ada", "via": "scoped-token"})
    );

    for number in 0..20 {
        let jwt = SigningKey::generate(&number.to_string()).sign(&provider.claims(json!({})));
        server.with_token(&jwt).get("/v1/whoami").refused(401, "no such key");
    }
    assert_eq!(provider.published().key_fetches, 1, "callers cannot make the server flood the provider");

    server.process.kill();
    let without_provider = project.serve(&[]);
    without_provider.with_token(&user.token).get("/v1/whoami").refused(401, "--oidc");
    without_provider.with_token(&scoped.token).get("/v1/whoami").refused(401, "revoked");
}

#[test]
fn keys_are_rotated_and_outlast_an_outage() {
    let project = Project::bare();
    let provider = Provider::start();
    provider.configure(&project, &format!("min-refresh = '100ms'\nrefresh = '12h'\n{RULES}"));
    provider.published().is_down = true;
    let server = project.serve(&["--oidc", "oidc.toml"]);
    let claims = provider.claims(json!({"groups": ["admins"]}));
    let status = |jwt: &str| server.with_token(jwt).get("/v1/whoami").status;
    let first = provider.key.sign(&claims);
    assert_eq!(status(&first), 503);
    server.get("/v1/whoami").ok();

    provider.published().metadata["issuer"] = json!("somebody else");
    provider.published().is_down = false;
    server.process.await_stderr("must be exactly that");
    assert_eq!(status(&first), 503);
    provider.published().metadata["issuer"] = json!(provider.issuer);
    until("the keys are fetched", || status(&first) == 200);

    // The keys are not due for hours, so only the JWT with the new key can cause this fetch.
    let next_key = SigningKey::generate("second");
    let second = next_key.sign(&claims);
    provider.published().keys = vec![next_key.public()];
    until("the new key is accepted", || status(&second) == 200);
    assert_eq!(status(&first), 401, "a JWT that was remembered dies with its key");

    provider.published().is_down = true;
    until("a fetch fails", || status(&first) == 503);
    assert_eq!(status(&next_key.sign(&provider.claims(json!({"groups": ["admins"], "sub": "bo"})))), 200);
}

#[test]
fn a_withdrawn_key_stops_working_although_nobody_presents_a_new_one() {
    let project = Project::bare();
    let provider = Provider::start();
    provider.configure(&project, &format!("min-refresh = '100ms'\nrefresh = '200ms'\n{RULES}"));
    let server = project.serve(&["--oidc", "oidc.toml"]);
    let admin = server.with_token(&provider.jwt(json!({"groups": ["admins"]})));
    admin.get("/v1/whoami").ok();
    provider.published().keys.clear();
    until("the key is dropped", || admin.get("/v1/whoami").status == 401);
}

#[test]
fn an_unsafe_configuration_is_refused() {
    let project = Project::bare();
    let rule = "[[rules]]\nclaim = 'groups'\nvalue = 'a'\nallow = ['operate']\n";
    let local = &project.mock.url;
    for (issuer, rest, error) in [
        (&local.replace("http", "ftp"), rule.to_owned(), "must be an https URL"),
        (local, String::new(), "no [[rules]]"),
        (local, format!("algorithms = ['HS256']\n{rule}"), "public-key algorithms only"),
        (local, format!("min-refresh = '1ms'\n{rule}"), "`min-refresh` must be at least"),
        (local, format!("{rule}tenant-claim = 'org'"), "rule 1: `operate` covers every flow"),
        (local, format!("{rule}tennant = 'a'"), "unknown field `tennant`"),
    ] {
        project.write("oidc.toml", format!("issuer = '{issuer}'\naudience = 'loom'\n{rest}"));
        project.line("serve --listen 127.0.0.1:0 --oidc oidc.toml").exits(2).says(error);
    }
}

#[test]
fn the_configuration_that_the_manual_shows_is_valid() {
    let page = std::fs::read_to_string(repository().join("docs/sign-in.md")).unwrap();
    let blocks = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let project = Project::bare();
    let provider = Provider::start();
    project.write(
        "oidc.toml",
        String::from_iter(blocks).replace("https://id.example.com/realms/shop", &provider.issuer),
    );
    let server = project.serve(&["--oidc", "oidc.toml"]);
    let caller = server.with_token(&provider.jwt(json!({"groups": ["customers"], "org": "acme"})));
    assert_eq!(
        caller.get("/v1/whoami").ok()["grant"],
        json!({"actions": ["start", "read"], "flows": ["order"], "tenant": "acme"})
    );
}

#[test]
fn the_inspector_signs_in_with_the_provider_in_a_browser() {
    let run = Command::new("node")
        .args(["--test", "--test-reporter=spec", "tests/browser/sign-in.test.js"])
        .env("LOOM", env!("CARGO_BIN_EXE_loom"))
        .current_dir(repository())
        .output()
        .expect("node is on PATH");
    let printed = String::from_utf8_lossy(&run.stdout) + String::from_utf8_lossy(&run.stderr);
    assert!(run.status.success(), "{printed}");
}
