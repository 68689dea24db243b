//! Tenants that are created at run time.

use serde_json::{Value, json};

use crate::support::{ops::*, project::Project};

#[test]
fn a_created_tenant_has_its_budget_and_outlives_deployments() {
    let project = Project::new();
    project.append("[tenants.declared]");
    let server = project.serve(&[]);
    let start = |tenant: &str| {
        server.post(
            "/v1/executions?wait=3m",
            json!({"flow": "script", "input": [echo("some bytes"), echo(2)], "tenant": tenant}),
        )
    };
    start("acme").refused(404, "loom tenant create");
    // Another process creates the tenant, and the server learns of it from the store.
    project.line("tenant create acme --bytes 1B").exits(0);
    assert_eq!(codes(&start("acme").ok()["output"]), json!(["some bytes", "loom.quota"]));
    let kept = server.post("/v1/tenants/acme", json!({})).ok();
    assert_eq!(kept, json!({"name": "acme", "source": "api", "budget": {"bytes": "1 B"}}));
    project.line("tenant create acme --no-budget").exits(0);

    project.append("[flows.extra]\nmodule = 'script.wasm'\nexport = 'echo'");
    project.line("deploy").exits(0);
    project.line("deploy --rollback").exits(0);
    assert_eq!(start("acme").ok()["output"], json!(["some bytes", 2]));
    project.line("run script --input [] --tenant acme").exits(0);

    server.token("acmes", json!({"actions": ["read"], "tenant": "acme"}));
    server.loom(&["tenant", "rm", "acme"]).exits(2).says("`acmes` is for the tenant acme");
    server.loom(&["token", "revoke", "acmes"]).exits(0);
    project.line("tenant rm acme").exits(0);
    start("acme").refused(404, "no [tenants.acme]");
    assert_eq!(
        server.get("/v1/tenants").ok(),
        json!({"tenants": [{"name": "declared", "source": "manifest"}]})
    );
    server.post("/v1/tenants/acme/delete", json!({})).refused(404, "no tenant");
    server.post("/v1/tenants/declared/delete", json!({})).refused(409, "a manifest declares");
    server.post("/v1/tenants/a~~b", json!({})).refused(400, "reserved");
    server.post("/v1/tenants/a", json!({"budget": {"per": "1d"}})).refused(400, "needs a limit");
    server.post("/v1/tenants/a", json!({"budget": {"cost-usd": 1}})).refused(400, "costUsd");
}

#[test]
fn tenants_that_are_created_together_all_exist_and_need_one_deployment() {
    let project = Project::new();
    let nodes = [project.serve(&[]), project.serve(&[])];
    let version = || nodes[0].get("/v1/deployment").ok()["registered"]["version"].as_u64().unwrap();
    let before = version();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let client = &nodes[writer % 2].client;
            scope.spawn(move || {
                for number in 0..10 {
                    client.post(&format!("/v1/tenants/t{writer}{number}"), json!({})).ok();
                }
            });
        }
    });
    assert_eq!(version(), before + 1);
    let first = nodes[0].get("/v1/tenants?limit=25").ok();
    let rest = nodes[1].get(&format!("/v1/tenants?cursor={}", first["next"].as_str().unwrap())).ok();
    assert_eq!(rest["next"], Value::Null);
    let listed = [first, rest].map(|page| page["tenants"].as_array().unwrap().clone()).concat();
    assert!(
        listed
            .iter()
            .map(|tenant| tenant["name"].as_str().unwrap())
            .eq((0..40).map(|number| format!("t{number:02}")))
    );
    assert_eq!(project.line("tenant ls --json").lines(), listed);
}

#[test]
fn a_limit_on_cost_is_never_left_with_a_model_that_has_no_price() {
    let project = Project::with_models("[flows.helper]\nagent = { models = ['small'] }");
    let priced = project.read("loom.toml");
    project.line("deploy").exits(0);
    project.line("tenant create acme --cost-usd 2.5 --per 1d").exits(0);
    project.write("loom.toml", priced.replace(", price = { input = 1, output = 10 }", ""));
    project.line("deploy").exits(2).says("could not stop `small`");
    project.line("tenant rm acme").exits(0);
    project.line("deploy").exits(0);
    project.line("tenant create acme --cost-usd 2.5").exits(2).says("could not stop `small`");
}
