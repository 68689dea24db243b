//! The example `examples-guests/billing`: its own checks and tests, and then its three processes for real.

use std::{fs, os::unix::fs::symlink};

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
    project.shell(r#"cp "$CLIENT/package.json" node_modules/loom-client"#).exits(0);
    project
}

/// The running example.
struct Example {
    script: Process,
    web: Client,
}

impl Example {
    fn start(project: &Project) -> Self {
        project.set_variable("LOOM_LISTEN", "127.0.0.1:0");
        project.set_variable("PORT", "0");
        let script = project.spawn_program("bash", &["-c", "exec ./start >&2"]);
        let mut example = Self { script, web: Client { url: String::new(), token: String::new() } };
        example.await_output("\nopen http");
        let output = example.script.stderr();
        example.web.url = output.lines().find_map(|line| line.strip_prefix("open ")).unwrap().into();
        example
    }

    fn await_output(&mut self, part: &str) {
        until(part, || !self.script.is_running() || self.script.stderr().contains(part));
        assert_has(self.script.stderr(), part);
    }

    fn post(&self, path: &str, body: Value) -> Reply {
        self.web.send("POST", path, &[("content-type", "application/json")], body.to_string().as_bytes())
    }

    fn overview(&self) -> Value {
        self.post("/overview", json!({"customer": "c-1"})).ok()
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

#[test]
fn the_example_passes_its_tests_and_collects_an_overdue_invoice() {
    let project = install();
    project.shell("npm run check && npm test").exits(0);

    let mut example = Example::start(&project);
    assert_has(example.web.get("/").text, "<h1>Billing</h1>");
    let form = |card| json!({"customer": "c-1", "name": "Ada", "plan": "pro", "card": card, "timeZone": "Europe/Paris"});
    let plain_text = [("content-type", "text/plain")];
    let forged = example.web.send("POST", "/subscribe", &plain_text, form("good").to_string().as_bytes());
    assert_eq!(forged.status, 400);
    let bad_card = example.post("/subscribe", form("stolen"));
    assert_eq!(bad_card.status, 400);
    assert_has(bad_card.text, "does not fit its schema");

    example.post("/subscribe", form("declined")).ok();
    example.await_output("email to c-1: Reminder 1");
    let invoice = example.overview()["invoices"][0]["id"].clone();
    assert_eq!(
        example.post("/apply-coupon", json!({"invoice": invoice, "coupon": "HALF"})).ok()["cents"],
        1450
    );

    example.post("/change-card", form("flaky")).ok();
    assert_eq!(example.post("/pay-now", json!({"invoice": invoice})).ok()["status"], "paid");
    example.await_output("email to c-1: Thank you for paying $14.50.");
    assert_eq!(example.overview()["account"]["paidCents"], 1450);
    assert_eq!(example.script.stderr().matches("processor: took").count(), 1);
}
