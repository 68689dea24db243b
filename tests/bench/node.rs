//! A real `loom serve` with default settings, and a minimal HTTP client that uses almost no CPU.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ffi::OsString,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub fn guests() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/guests/bench")
}

/// Makes a temporary folder under the build folder, because the system's temporary folder may be in memory.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn new_id() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("f{}", COUNT.fetch_add(1, Relaxed))
}

/// Returns the CPU time that a process has used, in seconds.
pub fn cpu(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// Returns how often the machine's disks have been told to flush their caches.
pub fn syncs() -> f64 {
    let stats =
        fs::read_dir("/sys/block").unwrap().flat_map(|disk| fs::read_to_string(disk?.path().join("stat")));
    stats.filter_map(|stat| stat.split_whitespace().nth(15)?.parse::<f64>().ok()).sum()
}

/// The value of the secret `TOKEN`.
pub const SECRET: &str = "dummy-6f1c0de94b7a2358d0e1f6a9c4b2";

/// `BENCH_LOOM` may name another build to measure, such as that of an earlier commit.
pub fn loom_binary() -> OsString {
    std::env::var_os("BENCH_LOOM").unwrap_or(env!("CARGO_BIN_EXE_loom").into())
}

pub struct Node {
    pub process: Child,
    pub data: TempDir,
    command: Command,
    address: String,
    token: String,
}

/// Starts a server, and returns it with its address.
fn serve(command: &mut Command) -> (Child, String) {
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = |line: String| Some(serde_json::from_str::<Value>(&line).ok()?["url"].as_str()?.to_owned());
    let address = lines.find_map(url).unwrap().trim_start_matches("http://").trim_end_matches('/').into();
    std::thread::spawn(move || {
        lines.filter(|line| !line.contains(r#""level":"INFO""#)).for_each(|line| eprintln!("{line}"))
    });
    (process, address)
}

impl Node {
    /// Deploys a manifest from `tests/guests/bench` and starts a server. The store is `database` if that is
    /// given, and otherwise a new data folder.
    pub fn start(manifest: &str, database: Option<&str>) -> Self {
        Self::start_under(&[], manifest, database)
    }

    /// Like [`start`](Self::start), with the words of `wrapper` in front of the server's command.
    pub fn start_under(wrapper: &[&str], manifest: &str, database: Option<&str>) -> Self {
        let data = scratch();
        let loom = |wrapper: &[&str]| {
            let mut command = Command::new("env");
            command.args(wrapper).arg(loom_binary()).env("LOOM_SECRET_TOKEN", SECRET);
            command
                .arg("--data")
                .arg(data.path())
                .args(database.iter().flat_map(|url| ["--database-url", url]));
            command
        };
        let deployed = loom(&[]).arg("deploy").arg(guests().join(manifest)).output().unwrap();
        assert!(deployed.status.success(), "{}", String::from_utf8_lossy(&deployed.stderr));
        let mut command = loom(wrapper);
        let (process, address) = serve(command.args(["serve", "--listen", "127.0.0.1:0"]));
        let token = fs::read_to_string(data.path().join("token")).unwrap().trim().into();
        Self { process, data, command, address, token }
    }

    /// Starts a server with a manifest in which `VENDOR` stands for `url`.
    pub fn with_vendor(manifest: &str, url: &str) -> Self {
        let folder = scratch();
        let text = fs::read_to_string(guests().join(manifest)).unwrap().replace("VENDOR", url);
        let path = folder.path().join("loom.toml");
        fs::write(&path, text.replace("module = \"", &format!("module = \"{}/", guests().display())))
            .unwrap();
        Self::start(path.to_str().unwrap(), None)
    }

    pub fn restart(&mut self) {
        self.stop();
        (self.process, self.address) = serve(&mut self.command);
    }

    /// The server exits in its own way, so that an instrumented build can write its profile.
    fn stop(&mut self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        self.process.wait().unwrap();
    }

    /// Starts a server with the Rust guest.
    pub fn rust() -> Self {
        Self::start("loom.toml", None)
    }

    /// The environment variables with which a client finds this server.
    pub fn variables(&self) -> [(&str, String); 2] {
        [("LOOM_SERVER", format!("http://{}", self.address)), ("LOOM_TOKEN", self.token.clone())]
    }

    pub async fn connect(&self) -> Connection {
        let stream = TcpStream::connect(&self.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let headers = format!("HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {}", self.address, self.token);
        Connection { stream, headers, buffer: Vec::new() }
    }

    pub fn rss_mib(&self) -> f64 {
        let statm = fs::read_to_string(format!("/proc/{}/statm", self.process.id())).unwrap();
        statm.split(' ').nth(1).unwrap().parse::<f64>().unwrap() / 256.0
    }

    pub fn peak_mib(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap()
            / 1024.0
    }

    /// Deploys a manifest to the server's data folder.
    pub fn deploy(&self, manifest: &Path) {
        let mut command = Command::new(loom_binary());
        let deployed =
            command.arg("--data").arg(self.data.path()).arg("deploy").arg(manifest).output().unwrap();
        assert!(deployed.status.success(), "{}", String::from_utf8_lossy(&deployed.stderr));
    }

    /// Returns the CPU seconds of each of the server's threads, exact to the nanosecond.
    pub fn run_times(&self) -> BTreeMap<PathBuf, f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let time = |thread: fs::DirEntry| {
            let stat = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some((thread.path(), stat.split(' ').next()?.parse::<f64>().ok()? / 1e9))
        };
        threads.flatten().filter_map(time).collect()
    }

    pub fn open_files(&self) -> f64 {
        fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count() as f64
    }

    pub fn wal_mib(&self) -> f64 {
        fs::metadata(self.data.path().join("loom.db-wal")).unwrap().len() as f64 / f64::from(1 << 20)
    }

    /// Waits until no execution has any of these statuses.
    pub async fn until_none(&self, statuses: &[&str]) {
        let mut connection = self.connect().await;
        for status in statuses {
            let path = format!("/v1/executions?status={status}&limit=1");
            while connection.request("GET", &path, "").await.contains("executionId") {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
    }

    /// Checks that each of these flows ends with `output`.
    pub async fn finish_all(&self, ids: &[String], output: &str) {
        self.for_each(ids, 8, async |connection, id| connection.finish(id, output).await).await;
    }

    /// Calls `act` for each of `ids`, on `clients` concurrent connections.
    pub async fn for_each(&self, ids: &[String], clients: usize, act: impl AsyncFn(&mut Connection, &str)) {
        let ids = RefCell::new(ids.iter());
        let next = || ids.borrow_mut().next();
        let client = async |_| {
            let mut connection = self.connect().await;
            while let Some(id) = next() {
                act(&mut connection, id).await;
            }
        };
        join_all((0..clients).map(client)).await;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop();
    }
}

/// An HTTP/1.1 keep-alive connection that sends one request at a time.
pub struct Connection {
    stream: TcpStream,
    headers: String,
    buffer: Vec<u8>,
}

impl Connection {
    /// Sends a request, and returns the body of the response. The status must be 200.
    pub async fn request(&mut self, method: &str, path: &str, body: &str) -> &str {
        let request =
            format!("{method} {path} {}\r\ncontent-length: {}\r\n\r\n{body}", self.headers, body.len());
        self.stream.write_all(request.as_bytes()).await.unwrap();
        self.buffer.clear();
        let mut bounds = None;
        while bounds.is_none_or(|(_, end)| self.buffer.len() < end) {
            self.buffer.reserve(4096);
            assert!(self.stream.read_buf(&mut self.buffer).await.unwrap() > 0, "the server hung up");
            bounds = bounds.or_else(|| body_of(&self.buffer));
        }
        let answer = str::from_utf8(&self.buffer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{path}: {answer}");
        &answer[bounds.unwrap().0..]
    }

    /// Starts or joins an execution with these `fields`, and checks its output.
    pub async fn run_with(&mut self, id: &str, fields: &str, output: &str) {
        let body = format!(r#"{{"id":"{id}",{fields}}}"#);
        check(self.request("POST", "/v1/executions?wait=5m", &body).await, id, output);
    }

    /// Waits for an execution that was started before, and checks its output.
    pub async fn finish(&mut self, id: &str, output: &str) {
        check(self.request("GET", &format!("/v1/executions/{id}/result?wait=5m"), "").await, id, output);
    }

    pub async fn run(&mut self, flow: &str, id: &str, input: &str, output: &str) {
        self.run_with(id, &format!(r#""flow":"{flow}","input":{input}"#), output).await;
    }

    /// Starts an execution, and returns when the start is on disk.
    pub async fn start(&mut self, flow: &str, id: &str, input: &str) {
        self.request(
            "POST",
            "/v1/executions",
            &format!(r#"{{"id":"{id}","flow":"{flow}","input":{input}}}"#),
        )
        .await;
    }
}

fn check(answer: &str, id: &str, output: &str) {
    let expected = format!(r#"{{"executionId":"{id}","status":"completed","output":{output}"#);
    let rest = answer.strip_prefix(&expected);
    assert!(matches!(rest, Some("}" | r#","joined":true}"#)), "a wrong result: {answer:.300}");
}

/// Returns the offsets at which the body begins and ends, or `None` if the headers are incomplete.
pub fn body_of(answer: &[u8]) -> Option<(usize, usize)> {
    let start = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n")? + 4;
    let head = str::from_utf8(&answer[..start]).unwrap();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    Some((start, start + length.parse::<usize>().unwrap()))
}
