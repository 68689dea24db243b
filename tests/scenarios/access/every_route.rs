//! Every route in the OpenAPI document, against every kind of token that must not get through.

use serde_json::{Value, json};

use super::{ACTIONS, with_tenants};
use crate::{
    oidc::provider::Provider,
    support::{
        assert_has,
        ops::*,
        server::{Client, Reply, Server},
        until,
    },
};

const SCOPABLE: [&str; 5] = ["watch", "send", "call", "answer", "cancel"];
const DIGEST: &str = "00000000000000000000000000000000";

/// A route that takes scoped tokens is open to the public in effect, so a new one must be added here on purpose.
const SCOPED_ROUTES: [&str; 17] = [
    "POST /v1/entities/{flow}/{key}/{name}",
    "POST /v1/executions/{id}/cancel",
    "POST /v1/executions/{id}/messages",
    "POST /v1/executions/{id}/requests",
    "GET /v1/executions/{id}/result",
    "POST /v1/executions/{id}/resume",
    "GET /v1/executions/{id}/stream",
    "GET /v1/executions/{id}/surfaces/{name}",
    "GET /v1/executions/{id}/surfaces/{name}/stream",
    "GET /v1/executions/{id}/transcript",
    "POST /v1/scoped-tokens",
    "GET /v1/views",
    "GET /v1/views/{name}",
    "GET /v1/views/{name}/a2ui",
    "POST /v1/views/{name}/a2ui",
    "POST /v1/views/{name}/actions",
    "GET /v1/views/{name}/stream",
];

struct Route {
    method: String,
    path: String,
    /// The route's entry in the OpenAPI document.
    entry: Value,
}

impl Route {
    fn all(server: &Server) -> Vec<Self> {
        let mut routes = Vec::new();
        for (path, methods) in server.get("/v1/openapi.json").ok()["paths"].as_object().unwrap() {
            for (method, entry) in methods.as_object().unwrap() {
                routes.push(Self { method: method.to_uppercase(), path: path.clone(), entry: entry.clone() });
            }
        }
        routes.sort_by_key(|route| (route.path.clone(), route.method.clone()));
        routes
    }

    fn name(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    fn accepts(&self, scheme: &str) -> bool {
        self.entry["security"].as_array().unwrap().iter().any(|choice| choice.get(scheme).is_some())
    }

    fn action(&self) -> Option<&str> {
        self.entry["security"][0]["token"][0].as_str()
    }

    fn is_about_an_execution(&self) -> bool {
        self.path.contains("{id}") || self.path.starts_with("/v1/views") || self.path == "/v1/scoped-tokens"
    }

    /// A body that the route would accept, for the execution `id` or else for the tenant `a`.
    fn body(&self, id: &str) -> Value {
        let filter = json!({"tenant": "a"});
        let is_bulk = self.path.contains("bulk");
        match self.path.rsplit('/').next().unwrap() {
            "executions" => json!({"flow": "echo", "tenant": "a"}),
            "resume" | "links" => json!({"gate": "g"}),
            "answers" => json!({"correlationKey": "k", "tenant": "a"}),
            "messages" => json!({"topic": "t"}),
            "requests" => json!({"name": "n"}),
            "query" => filter,
            "scoped-tokens" => json!({"execution": id, "allow": ["watch"]}),
            "actions" => {
                json!({"execution": id, "component": "root", "sequence": 0, "digest": DIGEST, "actionId": "a"})
            }
            "a2ui" => json!({"version": "1.0", "action": {
                "name": "root", "surfaceId": "s", "sourceComponentId": "c", "timestamp": "t",
                "context": {"sequence": 0, "digest": DIGEST},
            }}),
            "resolve" if is_bulk => json!({"filter": filter, "verdict": {"retry": true}}),
            "resolve" => json!({"step": "s", "verdict": {"retry": true}}),
            _ if is_bulk => json!({"filter": filter}),
            _ => json!({}),
        }
    }

    fn ask(&self, client: &Client, id: &str) -> Reply {
        let mut path = self.path.replace("{id}", id).replace("{other}", id).replace("{sequence}", "0");
        path = path.replace("{name}", "ui").replace("{flow}", "echo").replace("{key}", id);
        let parameters = self.entry["parameters"].as_array().unwrap();
        if path.starts_with("/v1/views") && !path.ends_with("/actions") {
            path += &format!("?execution={id}");
        } else if parameters.iter().any(|parameter| parameter["name"] == "tenant") {
            path += "?tenant=a";
        }
        let body = if self.method == "POST" { self.body(id).to_string() } else { String::new() };
        client.send(&self.method, &path, &[], body.as_bytes())
    }

    /// Checks that the execution `id`, whose id ends in `e`, looks to `client` like one that does not exist.
    #[track_caller]
    fn assert_hidden(&self, client: &Client, id: &str) {
        let hidden = self.ask(client, id);
        let missing = self.ask(client, &id.replace('e', "x"));
        assert_eq!(hidden.status, 404, "{}: {}", self.name(), hidden.text);
        let renamed = hidden.text.replace("~e\\", "~x\\").replace(":e\\", ":x\\");
        assert_eq!(renamed, missing.text, "{}", self.name());
    }

    #[track_caller]
    fn assert_refused(&self, client: &Client, status: u16, part: &str) {
        let reply = self.ask(client, "a~~e");
        assert!(reply.status == status && reply.text.contains(part), "{}, {part:?}: {reply:?}", self.name());
    }
}

/// Returns those of `actions` that do not include `action`.
fn all_but<'a>(actions: &[&'a str], action: &str) -> Vec<&'a str> {
    let includes = |other: &str| other == action || (other == "read" && action == "watch");
    actions.iter().copied().filter(|other| !includes(other)).collect()
}

/// Returns tokens that no route may accept, each with part of its error.
fn invalid_tokens(server: &Server, provider: &Provider) -> Vec<(String, &'static str)> {
    let request = json!({"execution": "a~~e", "allow": SCOPABLE});
    let expired = server.mint(json!({"execution": "a~~e", "allow": SCOPABLE, "expires": "1ms"}));
    until("the token has expired", || expired.get("/v1/whoami").status == 401);
    let orphan = server.token("maker", json!({"actions": ["operate"]})).mint(request.clone());
    server.post("/v1/tokens/maker/revoke", json!({})).ok();
    server.token("maker", json!({"actions": ["operate"]}));
    let valid = server.mint(request).token;
    let mut altered = valid.clone();
    altered.replace_range(60..61, if &valid[60..61] == "A" { "B" } else { "A" });
    let link = server.post("/v1/executions/a~~e/links", json!({"gate": "g"})).ok();
    let link = link["url"].as_str().unwrap().rsplit('/').next().unwrap();

    // One layer authenticates every route, so one route is enough for the rarer ways in which a token can be wrong.
    let rare = [
        "nonsense".into(),
        format!("loom_a_{}", "0".repeat(64)),
        valid[..valid.len() - 4].into(),
        link.into(),
        format!("loomscoped_{link}"),
    ];
    for token in rare {
        server.with_token(&token).get("/v1/whoami").refused(401, "not valid");
    }
    let mut tokens = vec![
        (String::new(), "give a token"),
        (format!("{}0", server.token), "not valid"),
        (expired.token, "has expired"),
        (orphan.token, "was revoked"),
        (altered, "not valid"),
    ];
    for (jwt, why) in provider.faulty_jwts(&json!({"roles": ["operate"]})) {
        server.with_token(&jwt).get("/v1/whoami").refused(401, why);
        if ["expired", "issuer", "audience", "signature", "HS256"].iter().any(|fault| why.contains(fault)) {
            tokens.push((jwt, why));
        }
    }
    tokens
}

#[test]
fn every_route_refuses_an_invalid_token_a_missing_action_and_another_execution() {
    let project = with_tenants();
    project.edit("#FLOW", "mcp = true");
    project.append("[views.ui]\nflows = ['script']\nlayout = { type = 'button', label = 'Go', gate = 'g' }");
    project.append("[projections.ui]\nmodule = 'script.wasm'\nexport = 'tally'\nflows = ['script']");
    let provider = Provider::start();
    let mut rules = "min-refresh = '1h'\nrefresh = '1h'\n".to_owned();
    for action in ACTIONS.into_iter().chain(["operate"]) {
        let tenant = if action == "operate" { "" } else { "tenant-claim = 'org'" };
        rules += &format!("[[rules]]\nclaim = 'roles'\nvalue = '{action}'\nallow = ['{action}']\n{tenant}\n");
    }
    provider.configure(&project, &rules);
    let server = project.serve(&["--oidc", "oidc.toml"]);
    let jwt =
        |org: &str, roles: &[&str]| server.with_token(&provider.jwt(json!({"org": org, "roles": roles})));
    let token_for = |tenant| server.token(tenant, json!({"actions": ACTIONS, "tenant": tenant}));

    let owners = [token_for("a"), jwt("a", &ACTIONS)];
    let strangers = [token_for("b"), jwt("b", &ACTIONS)];
    let other_flow = server.token("flow", json!({"actions": ACTIONS, "flows": ["relay"]}));
    let unmapped = jwt("a", &["unheard-of"]);
    owners[0].run("e", json!([call(gate("g"))]));
    owners[0].run("own", json!([]));
    let scoped_to = |id: &str, allow: &[&str]| server.mint(json!({"execution": id, "allow": allow}));
    let scoped = scoped_to("a~~e", &SCOPABLE);
    let neighbour = scoped_to("a~~own", &SCOPABLE);
    let invalid = invalid_tokens(&server, &provider);
    let before = project.events("a~~e");

    let mut public_routes = Vec::new();
    let mut scoped_routes = Vec::new();
    for route in Route::all(&server) {
        if !route.accepts("token") {
            public_routes.push(route.name());
            continue;
        }
        for (token, why) in &invalid {
            route.assert_refused(&server.with_token(token), 401, why);
        }
        route.assert_refused(&unmapped, 403, "no rule");

        if !route.accepts("scopedToken") {
            route.assert_refused(&scoped, 403, "a scoped token cannot use this route");
        } else if route.path != "/v1/whoami" {
            scoped_routes.push(route.name());
            route.assert_hidden(&neighbour, "e");
            // The same request must get further if it names the token's own execution.
            let own = route.ask(&neighbour, "own");
            assert!(
                [200, 409].contains(&own.status) || !route.is_about_an_execution(),
                "{}: {own:?}",
                route.name()
            );
            let too_few = match route.action() {
                Some(action) => all_but(&SCOPABLE, action),
                None => vec!["send", "cancel"],
            };
            route.assert_refused(&scoped_to("a~~e", &too_few), 403, "lacks the action");
        }

        if let Some(action) = route.action() {
            let name = format!("not-{action}");
            let others = all_but(&[&ACTIONS[..], &["metrics"]].concat(), action);
            server.post(&format!("/v1/tokens/{name}/revoke"), json!({}));
            route.assert_refused(&server.token(&name, json!({"actions": others})), 403, action);
            route.assert_refused(&jwt("a", &others), 403, action);
            if !ACTIONS.contains(&action) {
                owners.iter().for_each(|owner| route.assert_refused(owner, 403, action));
                continue;
            }
        }
        if route.is_about_an_execution() {
            route.assert_hidden(&other_flow, "a~~e");
            for stranger in &strangers {
                route.assert_hidden(stranger, "e");
                route.assert_hidden(stranger, "a~~e");
            }
        } else if route.action().is_some() && route.path != "/v1/projections" {
            strangers
                .iter()
                .for_each(|stranger| route.assert_refused(stranger, 403, "only for the tenant b"));
        }
    }
    assert_eq!(scoped_routes, SCOPED_ROUTES);
    assert_eq!(
        public_routes,
        [
            "GET /healthz",
            "GET /links/{token}",
            "POST /links/{token}",
            "GET /webhooks/{name}",
            "POST /webhooks/{name}"
        ]
    );
    for (method, path) in
        [("GET", "/"), ("GET", "/v1/nothing"), ("POST", "/webhooks/undeclared"), ("DELETE", "/v1/executions")]
    {
        assert_eq!(server.with_token("").send(method, path, &[], b"").status, 401, "{method} {path}");
    }
    other_protocols_apply_the_grant(&strangers[1], &jwt("a", &["send"]));
    assert_eq!(project.events("a~~e"), before, "nothing reached it");
}

/// `/rpc` and `/mcp` take any valid token that is not scoped, so each method must check the grant itself.
fn other_protocols_apply_the_grant(stranger: &Client, powerless: &Client) {
    let headers = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    let ask = |client: &Client, path: &str, method: &str, params: &Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        client.send("POST", path, &headers, request.to_string().as_bytes()).ok()
    };
    for (method, params, strangers_error) in [
        ("execution.start", json!({"flow": "echo", "tenant": "a"}), "forbidden"),
        ("execution.getState", json!({"id": "a~~e"}), "not-found"),
        ("execution.resume", json!({"id": "a~~e", "gate": "g"}), "not-found"),
        ("execution.cancel", json!({"id": "a~~e"}), "not-found"),
    ] {
        assert_eq!(ask(powerless, "/rpc", method, &params)["error"]["data"], "forbidden", "{method}");
        assert_eq!(ask(stranger, "/rpc", method, &params)["error"]["data"], strangers_error, "{method}");
    }
    let start = json!({"name": "script", "arguments": {"input": []}});
    assert_has(ask(powerless, "/mcp", "tools/call", &start), "there is no tool");
    assert_has(ask(stranger, "/mcp", "tools/call", &start), "completed");
    let press = json!({"name": "ui", "execution": "a~~e", "component": "root", "sequence": 0, "digest": DIGEST, "actionId": "a"});
    for (tool, arguments) in [
        ("loom.result", json!({"executionId": "a~~e"})),
        ("loom.app.show", json!({"execution": "a~~e"})),
        ("loom.app.act", press),
    ] {
        let params = json!({"name": tool, "arguments": arguments});
        assert_has(ask(stranger, "/mcp", "tools/call", &params), "there is no execution");
        assert_has(ask(powerless, "/mcp", "tools/call", &params), "lacks the action");
    }
}
