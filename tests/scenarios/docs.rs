//! The manual is true: its commands run, its code is real, and its references are complete.

use std::fs;

use loom_journal::Body;
use serde_json::json;

use crate::support::{
    assert_has, built,
    model::{calls, says},
    project::Project,
    repository,
};

fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

/// The README and every page of the manual, by name.
fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap();
    let names = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().to_str().unwrap()));
    names
        .chain(["README.md".into()])
        .filter(|name| name.ends_with(".md"))
        .map(|name| (name.clone(), page(&name)))
        .collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// A block that its page tells the reader to save, so that the page's commands run it.
struct SavedFile<'a> {
    name: &'a str,
    contents: &'a str,
}

/// The blocks that are followed by "Save that as `NAME`" or "With that as `NAME`".
fn saved_files(page: &str) -> Vec<SavedFile<'_>> {
    let parts = Vec::from_iter(page.split("```"));
    let mut files = Vec::new();
    for [block, prose] in parts[1..].as_chunks().0 {
        let prose = prose.trim_start();
        if let Some(rest) = prose.strip_prefix("Save that as `").or(prose.strip_prefix("With that as `")) {
            let name = rest.split('`').next().unwrap();
            let contents = block.split_once('\n').unwrap().1;
            files.push(SavedFile { name, contents });
        }
    }
    files
}

/// Whether `text` is `pattern`, in which `…` stands for anything.
fn fits(pattern: &str, text: &str) -> bool {
    match pattern.split_once('…') {
        None => pattern == text,
        Some((start, rest)) => text.strip_prefix(start).is_some_and(|text| {
            text.char_indices().map(|(at, _)| at).chain([text.len()]).any(|at| fits(rest, &text[at..]))
        }),
    }
}

fn with_examples() -> Project {
    let project = Project::bare();
    std::os::unix::fs::symlink(built("examples-guests"), project.path("examples-guests")).unwrap();
    project
}

#[test]
fn every_console_block_prints_what_its_page_shows() {
    let mut commands = 0;
    for (name, page) in pages() {
        let project = with_examples();
        for file in saved_files(&page) {
            project.write(file.name, file.contents);
        }
        let server = page.contains("$ curl").then(|| project.serve(&[]));
        if let Some(server) = &server {
            project.set_variable("LOOM_SERVER", &server.url);
            project.set_variable("LOOM_TOKEN", &server.token);
            project.set_variable("no_proxy", "*");
        }
        let transcript = format!("\n{}", blocks(&page, "console").concat());
        for exchange in transcript.split("\n$ ").skip(1) {
            let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
            let printed = project.shell(&format!("exec 2>&1; {command}")).out;
            let printed: Vec<_> =
                printed.lines().filter(|line| !line.starts_with("loom: compiling")).collect();
            assert!(
                fits(shown.trim_end(), &printed.join("\n")),
                "{name}: `{command}` printed:\n{}",
                printed.join("\n")
            );
            commands += 1;
        }
    }
    assert!(commands > 10);
}

#[test]
fn every_block_of_code_is_taken_from_a_guest_that_is_built() {
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let files = [
        "clients/python/tests",
        "examples-guests",
        "guest-sdk/c/templates",
        "guest-sdk/js/templates",
        "guest-sdk/python/templates",
        "guest-sdk/rust/templates",
        "tests/guests",
        "tests/platform",
    ]
    .map(|folder| loom_build::files_in(&repository().join(folder)));
    let sources: String =
        files.into_iter().flatten().map(|file| unindented(&fs::read_to_string(file).unwrap())).collect();
    for (language, home) in [("rust", "rust"), ("ts", "javascript"), ("python", "python"), ("c", "c")] {
        assert!(blocks(&page(&format!("docs/{home}.md")), language).len() > 4);
    }
    for language in ["rust", "ts", "js", "python", "c"] {
        for (name, page) in pages() {
            for block in blocks(&page, language) {
                let is_run_by_its_page = saved_files(&page).iter().any(|file| file.contents == block);
                assert!(
                    is_run_by_its_page || sources.contains(&unindented(block)),
                    "{name} shows code that no guest has:\n{block}"
                );
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (name, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let own = repository().join(&name);
            let target = if file.is_empty() { own } else { own.with_file_name(file) };
            assert!(target.exists(), "{name}: {link}");
            let has = |page: String| page.lines().any(|it| it.starts_with('#') && anchor(it) == heading);
            assert!(heading.is_empty() || has(fs::read_to_string(target).unwrap()), "{name}: {link}");
        }
    }
}

#[test]
fn the_readmes_flow_is_killed_and_goes_on() {
    let project = with_examples();
    let readme = page("README.md");
    let script = blocks(&readme, "sh")[1].replace("target/debug/", "");
    project.shell(&script).exits(0).says("[launch]: 1");
    assert_eq!(project.show("launch")["output"], "liftoff");
    assert_eq!(project.events_of("launch", "TIMER_SET").len(), 5);
}

#[test]
fn the_scenario_shown_is_one_that_is_played() {
    assert_eq!(
        blocks(&page("docs/testing.md"), "json"),
        [page("examples-guests/order/tests/nobody-approves.json")]
    );
}

#[test]
fn the_annotated_manifest_deploys_and_shows_the_default_limits() {
    let project = Project::bare();
    let page = page("docs/manifest.md");
    let manifest = blocks(&page, "toml").concat();
    project.write("loom.toml", &manifest);
    ["build", "invoices"].iter().for_each(|folder| fs::create_dir(project.path(folder)).unwrap());
    for name in ["order", "hello", "weather"] {
        let module = built(&format!("examples-guests/{name}/build/{name}.wasm"));
        fs::copy(module, project.path(&format!("build/{name}.wasm"))).unwrap();
    }
    let identity = rcgen::generate_simple_self_signed(["example.test".into()]).unwrap();
    ["ca.pem", "client.pem"].iter().for_each(|file| project.write(file, identity.cert.pem()));
    project.write("client.key", identity.signing_key.serialize_pem());
    project.loom(&["deploy"]).exits(0);
    let manifest: loom_manifest::Manifest = toml::from_str(&manifest).unwrap();
    assert_eq!(manifest.limits, loom_manifest::Limits::default());
}

#[test]
fn the_schedule_and_the_webhook_that_are_shown_deploy() {
    let project = with_examples();
    assert_has(page("examples-guests/checkout/loom.toml"), blocks(&page("docs/webhooks.md"), "toml")[0]);
    let flow = "[flows.checkout]\nmodule = 'examples-guests/checkout/checkout.ts'\n[tenants.acme]\n";
    project.write("loom.toml", flow.to_owned() + blocks(&page("docs/schedules.md"), "toml")[0]);
    project.loom(&["deploy"]).exits(0);
}

#[test]
fn the_agents_that_are_shown_deploy_and_run() {
    let project = Project::bare();
    let agents = page("docs/agents.md");
    project.write(
        "loom.toml",
        ["models", "mcp"].map(|it| blocks(&page(&format!("docs/{it}.md")), "toml").concat()).concat(),
    );
    project.loom(&["deploy"]).exits(0);

    let manifest = page("examples-guests/assistant/loom.toml");
    assert_has(&manifest, blocks(&agents, "toml")[0]);
    fs::create_dir_all(project.path("examples-guests/assistant")).unwrap();
    for file in ["tools.ts", "research.ts", "input.json"].map(|it| format!("examples-guests/assistant/{it}"))
    {
        project.write(&file, page(&file));
    }
    let stand_in = format!("'openai', url = '{}/v1'", project.mock.url);
    project.write("examples-guests/assistant/loom.toml", manifest.replace("\"anthropic\"", &stand_in));
    project.script_model([
        calls(&[("pay", json!({"invoice": "7", "euros": 1}))]),
        says("Paid."),
        says("Hi."),
    ]);
    let [live, chat] = blocks(&agents, "sh")[..] else { panic!() };
    assert_eq!(project.shell(live).output()["text"], "Paid.");
    assert_eq!(project.shell(&format!("echo hello | {chat}")).exits(0).out, "Hi.\n");
}

#[test]
fn every_event_command_and_option_is_documented() {
    let events = page("docs/events.md");
    Body::KERNEL_TYPES.iter().for_each(|name| assert_has(&events, &format!("| `{name}` |")));

    let project = Project::empty();
    let cli = page("docs/cli.md");
    let help = project.loom(&["--help"]).out;
    let commands = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let commands =
        commands.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        assert_has(&cli, &format!("| `{command}"));
        let help = project.loom(&[command, "--help"]).out;
        let options = help.split([' ', '\n', ',']).filter(|word| word.starts_with("--") && *word != "--help");
        options.for_each(|option| assert_has(&cli, option));
    }
}
