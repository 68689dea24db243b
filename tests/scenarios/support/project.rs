//! A temporary project folder, and helpers that run the real `loom` binary in it.

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::OnceLock,
};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::{
    assert_has, built,
    mock::Mock,
    ops,
    postgres::{SHARED, dump, psql},
    script, until,
};

const MANIFEST: &str = r#"
[flows.script]
module = "script.wasm"
tools = ["echo", "act", "writer", "once", "safe", "loom.sandbox", "loom.send", "loom.state", "loom.budget"]
#FLOW

[flows.echo]
module = "script.wasm"
tools = ["echo"]

[flows.relay]
module = "script.wasm"

[tools.echo]
module = "script.wasm"

[tools.act]
module = "script.wasm"
memory = "64MiB"

[tools.writer]
module = "script.wasm"
export = "act"
dirs = [{ host = "out", guest = "/out", writable = true }]

[tools.once]
url = "MOCK"

[tools.safe]
url = "MOCK"
idempotent = true
retry = { backoff = "2ms" }
"#;

pub const MASTER_KEY: &str = "0101010101010101010101010101010101010101010101010101010101010101";
/// A guest whose tools try to reach the network, files and secrets, and report what they got.
const PROWLER: &str = "tests/guests/prowler/build/prowler.wasm";

pub struct Project {
    pub mock: Mock,
    folder: TempDir,
    variables: RefCell<Vec<(String, String)>>,
    /// This is set only if `TEST_STORE` is `postgres`.
    database: Option<Database>,
}

/// The URL of a project's PostgreSQL database. Dropping this value drops the database.
struct Database(String);

/// A child process that may still be running. Dropping this value kills the process.
pub struct Process {
    child: Child,
    out: NamedTempFile,
    err: NamedTempFile,
    database_url: Option<String>,
}

/// The result of a process that has ended.
#[derive(Debug)]
pub struct CommandOutput {
    /// The exit code, or `None` if a signal killed the process.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Returns the cache of compiled code that all projects share, because a debug build compiles slowly.
fn shared_cache() -> &'static Path {
    static CACHE: OnceLock<PathBuf> = OnceLock::new();
    CACHE.get_or_init(|| {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        fs::create_dir_all(&cache).unwrap();
        let warm = Project::empty();
        warm.link_cache(&cache);
        for version in [1, 2] {
            warm.write("script.wasm", script(version));
            warm.loom(&["deploy", "script.wasm"]).exits(0);
        }
        warm.loom(&["deploy", built("tests/guests/sdk/build/sdk_probe.wasm").to_str().unwrap()]).exits(0);
        warm.loom(&["deploy", built(PROWLER).to_str().unwrap()]).exits(0);
        cache
    })
}

impl Project {
    /// Makes a project with no manifest, no modules and no data folder.
    pub fn empty() -> Self {
        let database =
            std::env::var("TEST_STORE").is_ok_and(|it| it == "postgres").then(|| Database(SHARED.database()));
        let project = Self {
            mock: Mock::start(),
            folder: TempDir::new().unwrap(),
            variables: RefCell::default(),
            database,
        };
        if let Some(Database(url)) = &project.database {
            project.set_variable("LOOM_DATABASE_URL", url);
            project.set_variable("LOOM_MASTER_KEY", MASTER_KEY);
        }
        project
    }

    /// Makes a project that has no manifest but uses the shared cache of compiled code.
    pub fn bare() -> Self {
        let project = Self::empty();
        project.link_cache(shared_cache());
        project
    }

    /// Makes a project with [`MANIFEST`] and both versions of the `script` component.
    pub fn new() -> Self {
        let project = Self::bare();
        project.write("script.wasm", script(1));
        project.write("v2.wasm", script(2));
        project.write("loom.toml", MANIFEST.replace("MOCK", &project.mock.url));
        fs::create_dir(project.path("out")).unwrap();
        project
    }

    fn link_cache(&self, cache: &Path) {
        fs::create_dir(self.path(".loom")).unwrap();
        std::os::unix::fs::symlink(cache, self.path(".loom/cache")).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces `from` with `to` in the manifest, which must contain `from`.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) {
        assert_has(self.read("loom.toml"), from);
        self.write("loom.toml", self.read("loom.toml").replace(from, to));
    }

    /// Adds a tool that the flow `script` may call.
    pub fn add_tool(&self, key: &str, entry: &str) {
        self.edit("[tools.echo]", &format!("[tools.{key}]\n{entry}\n\n[tools.echo]"));
        self.edit("\"loom.budget\"", &format!("\"loom.budget\", {:?}", key.trim_matches('"')));
    }

    /// Adds a tool of the [`PROWLER`] guest. `grants` holds further lines of its manifest entry.
    pub fn add_prowler(&self, name: &str, grants: &str) {
        fs::copy(built(PROWLER), self.path("prowler.wasm")).unwrap();
        self.add_tool(name, &format!("module = \"prowler.wasm\"\n{grants}"));
    }

    /// Runs a flow that calls `tool` once, and returns the output or failure of that step.
    #[track_caller]
    pub fn call(&self, tool: &str, input: impl Into<Value>) -> Value {
        let script = json!([ops::call(ops::step("s", tool, input))]);
        self.loom(&["run", "script", "--input", &script.to_string()]).output()[0].take()
    }

    pub fn set_secret(&self, name: &str, value: &str) {
        self.set_variable(&format!("LOOM_SECRET_{name}"), value);
    }

    pub fn set_variable(&self, name: &str, value: &str) {
        self.variables.borrow_mut().push((name.into(), value.into()));
    }

    /// Asserts that `needle` is not in `texts`, in the database or in its WAL.
    #[track_caller]
    pub fn assert_nowhere(&self, needle: &str, texts: &[&str]) {
        let files = fs::read_dir(self.path(".loom")).unwrap().flat_map(|file| fs::read(file.unwrap().path()));
        let files = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let files: Vec<_> = files.chain(self.database.as_ref().map(|it| dump(&it.0))).collect();
        assert!(files.iter().any(|file| file.contains("EXECUTION_STARTED")));
        assert!(!files.iter().any(|file| file.contains(needle)), "{needle} is in the data folder");
        texts.iter().for_each(|text| assert!(!text.contains(needle), "{needle} is in {text}"));
    }

    pub fn set_limits(&self, limits: &str) {
        let manifest = self.read("loom.toml");
        self.write(
            "loom.toml",
            format!("{}[limits]\n{limits}\n", manifest.split("[limits]").next().unwrap()),
        );
    }

    /// Runs one statement on the project's SQLite or PostgreSQL store. Returns the first cell, if any.
    pub fn sql(&self, sql: &str) -> String {
        if let Some(Database(url)) = &self.database {
            return psql(url, &format!("SET search_path = loom; {sql}"));
        }
        use rusqlite::{
            OptionalExtension,
            types::Value::{Integer, Text},
        };
        match self.database().query_row(sql, [], |row| row.get(0)).optional().unwrap() {
            Some(Integer(number)) => number.to_string(),
            Some(Text(text)) => text,
            _ => String::new(),
        }
    }

    pub fn database(&self) -> rusqlite::Connection {
        assert!(self.database.is_none(), "this test belongs in not-on-postgres.txt");
        rusqlite::Connection::open(self.path(".loom/loom.db")).unwrap()
    }

    /// Starts a program in the project's folder, with `loom` on its `PATH`. Of Loom's environment variables,
    /// the program gets only those that were set on the project.
    pub fn spawn_program(&self, program: &str, args: &[&str]) -> Process {
        let bin = Path::new(env!("CARGO_BIN_EXE_loom")).parent().unwrap();
        let out = NamedTempFile::new().unwrap();
        let err = NamedTempFile::new().unwrap();
        let mut command = Command::new(program);
        command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        for (name, _) in std::env::vars_os() {
            if ["LOOM_", "OTEL_", "CLICOLOR"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.envs(self.variables.borrow().clone());
        command.args(args).current_dir(&self.folder).stdin(Stdio::null());
        let child = command.stdout(out.reopen().unwrap()).stderr(err.reopen().unwrap()).spawn().unwrap();
        Process { child, out, err, database_url: self.database.as_ref().map(|it| it.0.clone()) }
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        self.spawn_program(env!("CARGO_BIN_EXE_loom"), args)
    }

    pub fn loom(&self, args: &[&str]) -> CommandOutput {
        self.spawn(args).wait()
    }

    /// Runs `loom` with the arguments in `line`, which is split at each space.
    pub fn line(&self, line: &str) -> CommandOutput {
        self.loom(&line.split(' ').collect::<Vec<_>>())
    }

    /// Returns the ids that `loom ls` lists with these filters, oldest first and separated by spaces.
    pub fn ids(&self, filters: &str) -> String {
        let lines = self.line(format!("ls --json {filters}").trim()).exits(0).lines();
        lines.iter().rev().map(|it| it["executionId"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn shell(&self, script: &str) -> CommandOutput {
        self.spawn_program("bash", &["-c", script]).wait()
    }

    pub fn spawn_run(&self, id: &str, ops: &Value) -> Process {
        self.spawn(&["run", "script", "--id", id, "--input", &ops.to_string()])
    }

    /// Runs the flow `script` with `loom run`, as the execution `id`.
    pub fn run(&self, id: &str, ops: &Value) -> CommandOutput {
        self.spawn_run(id, ops).wait()
    }

    pub fn run_for(&self, subject: &str, id: &str, ops: &Value) -> CommandOutput {
        self.loom(&["run", "script", "--id", id, "--subject", subject, "--input", &ops.to_string()])
    }

    pub fn start(&self, id: &str, ops: &Value) {
        self.loom(&["deploy"]).exits(0);
        self.loom(&["start", "script", "--id", id, "--input", &ops.to_string()]).exits(0);
    }

    pub fn show(&self, id: &str) -> Value {
        self.loom(&["show", id, "--json"]).output()
    }

    pub fn events(&self, id: &str) -> Vec<Value> {
        self.loom(&["logs", id, "--json"]).exits(0).lines()
    }

    /// Returns the execution's events of one type.
    pub fn events_of(&self, id: &str, event_type: &str) -> Vec<Value> {
        self.events(id).into_iter().filter(|event| event["eventType"] == event_type).collect()
    }

    /// Returns `type payload` for each of the execution's domain events.
    pub fn domain_events(&self, id: &str) -> Vec<String> {
        let events = self.events(id).into_iter().filter(|event| event["metadata"]["domain"] == true);
        events.map(|event| format!("{} {}", event["eventType"].as_str().unwrap(), event["payload"])).collect()
    }

    #[track_caller]
    pub fn await_event(&self, id: &str, event_type: &str) {
        let needle = format!(r#""eventType":"{event_type}""#);
        until(event_type, || self.loom(&["logs", id, "--json"]).out.contains(&needle));
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        SHARED.drop_database(&self.0);
    }
}

impl Process {
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn wait(mut self) -> CommandOutput {
        until("the process ends", || !self.is_running());
        let code = self.child.wait().unwrap().code();
        if let Some(url) = &self.database_url
            && matches!(code, None | Some(130))
        {
            // A killed or interrupted node still holds its lease. Remove the node, as if the lease had
            // expired. The cluster's tests wait for a real expiry.
            psql(
                url,
                &format!(
                    "DO $$ BEGIN DELETE FROM loom.nodes WHERE pid = {}; EXCEPTION WHEN undefined_table THEN END $$",
                    self.child.id()
                ),
            );
        }
        let read = |file| fs::read_to_string(file).unwrap();
        CommandOutput { code, out: read(&self.out), err: read(&self.err) }
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.err.path()).unwrap()
    }

    pub fn await_stderr(&self, part: &str) {
        until(part, || fs::read_to_string(&self.err).unwrap().contains(part));
    }

    /// Returns the JSON lines that a server has logged so far.
    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.err).unwrap();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns the peak resident memory of the process, in bytes.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
            << 10
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends SIGKILL and waits for the process to end.
    pub fn kill(mut self) -> CommandOutput {
        self.child.kill().unwrap();
        self.wait()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("bash").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout: {:.2000}\nstderr: {:.4000}", self.out, self.err);
        self
    }

    /// Asserts that stderr contains `part`.
    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&self.err, part);
        self
    }

    /// Asserts that the command succeeded, and returns the first line of its stdout as JSON.
    #[track_caller]
    pub fn output(self) -> Value {
        self.exits(0).lines().remove(0)
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
