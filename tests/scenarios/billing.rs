//! The example `examples-guests/billing`: its own checks and tests, and then its three processes for real.

use std::{fs, net::TcpListener, os::unix::fs::symlink, process};

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    project::{Process, Project},
    repository,
    server::{Client, Reply},
    until,
};

/// Returns a copy of the example that uses the packages installed in the original.
fn install() -> Project {
    let project = Project::bare();
    project.set_variable("EXAMPLE", repository().join("examples-guests/billing").to_str().unwrap());
    project.set_variable("CLIENT", repository().join("clients/ts").to_str().unwrap());
    project.shell(r#"tar -cC "$EXAMPLE" --exclude={node_modules,build,.loom} . | tar -x"#).exits(0);

    let packages = fs::read_dir(repository().join("examples-guests/billing/node_modules"))
        .expect("run `npm ci --prefix examples-guests/billing`, as scripts/test does");
    fs::create_dir(project.path("node_modules")).unwrap();
    for package in packages.map(Result::unwrap).filter(|it| it.file_name() != "loom-client") {
        symlink(package.path(), project.path("node_modules").join(package.file_name())).unwrap();
    }
    // Another scenario rewrites clients/ts/build, so this one compiles a copy of its own.
    project.shell(r#"npx --no -- tsc -p "$CLIENT" --outDir node_modules/loom-client/build"#).exits(0);
    project
        .shell(
            r#"npx --no -- tsc -p "$CLIENT/tsconfig.view.json" --outDir node_modules/loom-client/build/view"#,
        )
        .exits(0);
    project.shell(r#"cp "$CLIENT/package.json" "$CLIENT/view.d.ts" node_modules/loom-client"#).exits(0);
    project
}

/// Returns unused ports. They are below the ephemeral range, so no other test is given one in the meantime.
fn free_ports() -> impl Iterator<Item = u16> {
    let first = 20_000 + u16::try_from(process::id() % 10_000).unwrap();
    (first..32_768).filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
}

fn client(url: &str) -> Client {
    Client { url: url.into(), token: String::new() }
}

fn post_json(client: &Client, path: &str, headers: &[(&str, &str)], body: Value) -> Reply {
    let headers = [&[("content-type", "application/json")], headers].concat();
    client.send("POST", path, &headers, body.to_string().as_bytes())
}

/// Returns an HTTP client for the requests whose response headers matter.
fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().new_agent()
}

/// Returns the body of the action that presses the button, or submits the form, with this label.
fn action(frame: &Value, label: &str, values: Value) -> Value {
    fn find<'a>(component: &'a Value, label: &str) -> Option<&'a Value> {
        if component["label"] == label || component["submit"] == label {
            return Some(&component["id"]);
        }
        component["children"].as_array()?.iter().find_map(|child| find(child, label))
    }
    let component = find(&frame["root"], label).unwrap_or_else(|| panic!("{frame} has no {label}"));
    json!({
        "component": component,
        "sequence": frame["sequence"],
        "digest": frame["digest"],
        "values": values,
        "actionId": label.replace(' ', "-"),
    })
}

/// The running example.
struct Example {
    script: Process,
    web: Client,
    loom: Client,
}

impl Example {
    fn start(project: &Project) -> Self {
        // Loom's options name both ports, so neither can be 0.
        let mut ports = free_ports();
        let loom_address = format!("127.0.0.1:{}", ports.next().unwrap());
        let web_port = ports.next().unwrap().to_string();
        project.set_variable("LOOM_LISTEN", &loom_address);
        project.set_variable("PORT", &web_port);
        let mut example = Self {
            script: project.spawn_program("bash", &["-c", "exec ./start >&2"]),
            web: client(&format!("http://127.0.0.1:{web_port}")),
            loom: client(&format!("http://{loom_address}")),
        };
        example.await_output("\nopen http");
        example
    }

    fn await_output(&mut self, part: &str) {
        until(part, || !self.script.is_running() || self.script.stderr().contains(part));
        assert_has(self.script.stderr(), part);
    }

    fn sign_in(&self, name: &str) -> User {
        let request = agent().post(format!("{}/sign-in", self.web.url)).content_type("application/json");
        let response = request.send(json!({"name": name}).to_string()).unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
        User { web: client(&self.web.url), loom: client(&self.loom.url), cookie: cookie.into() }
    }
}

impl Drop for Example {
    /// The script stops its three processes on SIGTERM. The SIGKILL that `Process` sends would leave them running.
    fn drop(&mut self) {
        if self.script.is_running() {
            self.script.signal("TERM");
            until("the example stops", || !self.script.is_running());
        }
    }
}

/// The browser of somebody who has signed in.
struct User {
    web: Client,
    loom: Client,
    cookie: String,
}

impl User {
    fn post(&self, path: &str, body: Value) -> Reply {
        post_json(&self.web, path, &[("cookie", &self.cookie)], body)
    }

    fn overview(&self) -> Value {
        self.post("/overview", json!({})).ok()
    }

    fn newest_invoice(&self) -> InvoiceView {
        let id = self.overview()["invoices"][0].as_str().unwrap().to_owned();
        let minted = self.post("/invoice-token", json!({"invoice": id})).ok();
        InvoiceView { id, loom: self.loom.with_token(minted["token"].as_str().unwrap()) }
    }
}

/// Makes the requests that `<loom-view>` makes, with a customer's scoped token.
struct InvoiceView {
    id: String,
    loom: Client,
}

impl InvoiceView {
    fn path(&self) -> String {
        format!("/v1/views/invoice?execution={}", self.id)
    }

    fn frame(&self) -> Value {
        self.loom.get(&self.path()).ok()
    }

    /// Returns the output of the handler that the control calls.
    fn press(&self, label: &str, values: Value) -> Value {
        let mut body = action(&self.frame(), label, values);
        body["execution"] = json!(self.id);
        self.loom.post("/v1/views/invoice/actions", body).ok()["output"].clone()
    }
}

fn subscription(plan: &str, card: &str) -> Value {
    json!({"plan": plan, "card": card, "timeZone": "Europe/Paris"})
}

#[test]
fn the_example_passes_its_tests_and_serves_customers_and_their_manager() {
    let project = install();
    project.shell("npm run check && npm test").exits(0);

    let mut example = Example::start(&project);
    let ada = example.sign_in("Ada");
    let bob = example.sign_in("Bob");
    the_pages_can_reach_loom(&example);
    bad_requests_are_refused(&example, &ada);
    a_customer_pays_an_overdue_invoice(&mut example, &ada);
    a_manager_waives_an_invoice_by_mail(&mut example, &bob);
    a_customer_reaches_only_her_own_invoice(&ada, &bob);

    // Bob's waived invoice is not revenue.
    let revenue = example.sign_in("Meg").post("/revenue", json!({})).ok();
    assert_eq!(revenue["root"]["children"][0]["value"], "1450");
    assert_eq!(revenue["root"]["children"][1]["rows"], json!([["pro", "1", "1450"]]));
}

fn the_pages_can_reach_loom(example: &Example) {
    assert_has(example.web.get("/").text, "<h1>Billing</h1>");
    assert_has(example.web.get("/customer").text, &format!(r#"<loom-view server="{}"#, example.loom.url));
    assert_has(example.web.get("/loom-view.js").text, "customElements.define");
    let preflight = agent()
        .options(format!("{}/v1/views/invoice/stream", example.loom.url))
        .header("origin", &example.web.url)
        .header("access-control-request-method", "GET");
    assert_eq!(preflight.call().unwrap().headers()["access-control-allow-origin"], example.web.url);
}

fn bad_requests_are_refused(example: &Example, ada: &User) {
    let form = subscription("pro", "good");
    let plain_text = [("content-type", "text/plain"), ("cookie", &ada.cookie)];
    assert_eq!(example.web.send("POST", "/subscribe", &plain_text, form.to_string().as_bytes()).status, 400);
    assert_has(post_json(&example.web, "/subscribe", &[], form).text, "you are not signed in");
    assert_has(ada.post("/revenue", json!({})).text, "a customer has no action /revenue");
    let bad_card = ada.post("/subscribe", subscription("pro", "stolen"));
    assert_eq!(bad_card.status, 400);
    assert_has(bad_card.text, "does not fit its schema");
}

fn a_customer_pays_an_overdue_invoice(example: &mut Example, ada: &User) {
    ada.post("/subscribe", subscription("pro", "declined")).ok();
    example.await_output("email to c-1: Reminder 1");
    let invoice = ada.newest_invoice();
    assert_eq!(invoice.press("Apply coupon", json!({"coupon": "HALF"}))["cents"], 1450);
    assert_has(invoice.frame(), "$14.50");

    ada.post("/change-card", json!({"card": "flaky"})).ok();
    assert_eq!(invoice.press("Pay now", json!({}))["status"], "paid");
    example.await_output("email to c-1: Thank you for paying $14.50.");
    assert_eq!(ada.overview()["account"]["paidCents"], 1450);
    assert_eq!(example.script.stderr().matches("processor: took").count(), 1);
}

fn a_manager_waives_an_invoice_by_mail(example: &mut Example, bob: &User) {
    bob.post("/subscribe", subscription("basic", "declined")).ok();
    example.await_output("email to c-2: Reminder 1");
    let invoice = bob.newest_invoice();
    invoice.press("Ask a manager", json!({"reason": "I was abroad"}));
    example.await_output("email to meg@example.com: Customer c-2");

    let output = example.script.stderr();
    let link = client(output.lines().find_map(|line| line.split_once("Decide at ")).unwrap().1);
    let page = link.get("").text;
    assert_has(&page, "I was abroad");
    let (_, rest) = page.split_once(r#"<script id="data""#).unwrap();
    let data = &rest[rest.find('>').unwrap() + 1..rest.find("</script>").unwrap()];
    let data: Value = serde_json::from_str(data).unwrap();
    post_json(&link, "", &[], action(&data["frame"], "Approve", json!({}))).ok();
    until("the invoice is waived", || invoice.frame().to_string().contains(r#""text":"waived""#));
    assert_eq!(link.get("").status, 410);
}

fn a_customer_reaches_only_her_own_invoice(ada: &User, bob: &User) {
    let hers = ada.newest_invoice();
    let his = bob.newest_invoice();
    assert_has(ada.post("/invoice-token", json!({"invoice": his.id})).text, "you have no such invoice");
    assert_eq!(ada.post("/overview", json!({"customer": "c-2"})).ok()["account"]["name"], "Ada");
    assert_eq!(hers.loom.get(&his.path()).status, 404);
    assert_eq!(hers.loom.get("/v1/views/revenue").status, 403);
}
