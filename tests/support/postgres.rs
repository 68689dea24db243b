//! A real PostgreSQL server on loopback, with its data in a temporary folder.
//!
//! Most tests call `SHARED.database()`, which returns the URL of a new, empty database. A test that
//! crashes the server or needs other settings starts its own with [`Postgres::start`]. A server stops
//! when it is dropped or when the test process exits.
//!
//! `tests/support` is not a crate. A test binary includes this file with `#[path]`.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

/// The user that runs the server when the tests run as root, because PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: PathBuf,
    port: u16,
    password: String,
    /// A shell that stops the server and removes the folder when its stdin closes.
    supervisor: Child,
    databases: AtomicUsize,
}

/// The server that tests share. No test may stop it, so it runs without `fsync`.
pub static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::start("fsync = off", &[]));

/// Finds one of PostgreSQL's programs in Debian's folder for them, or else on `PATH`.
fn program(name: &str) -> PathBuf {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap();
    let folder = debian.chain(std::env::split_paths(&path)).find(|folder| folder.join("initdb").exists());
    folder.expect("these tests need PostgreSQL's initdb: apt-get install postgresql").join(name)
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// Returns a command that runs in `folder`, as the user who owns the folder.
fn as_owner(program: PathBuf, folder: &PathBuf) -> Command {
    let mut command = Command::new(program);
    let owner = fs::metadata(folder).unwrap();
    command.uid(owner.uid()).gid(owner.gid()).current_dir(folder);
    command
}

/// Runs `sql`, and returns one row a line, with `|` between cells.
pub fn psql(url: &str, sql: &str) -> String {
    run(Command::new(program("psql")).args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", sql]))
}

/// Returns all the data in a database as text.
pub fn dump(url: &str) -> String {
    let mut command = Command::new(program("pg_dump"));
    // Tests search binary columns for text, which the default hexadecimal format would hide.
    run(command.env("PGOPTIONS", "-c bytea_output=escape").args(["--data-only", "-d", url]))
}

impl Postgres {
    /// Starts a server. Appends `settings` to `postgresql.conf`, and writes `files` in the same folder.
    /// Each file is given as its name and its text.
    pub fn start(settings: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let owner = (fs::metadata(&folder).unwrap().uid() == 0).then_some(NOBODY);
        chown(&folder, owner, owner).unwrap();
        let write = |name: &str, text: &str| {
            run(as_owner("sh".into(), &folder).args([
                "-c",
                r#"umask 077; printf '%s\n' "$1" >> "$0""#,
                name,
                text,
            ]));
        };
        let password = format!("{:x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0));
        write("password", &password);
        // SCRAM is slow in a debug build.
        let auth = if settings.contains("ssl") { "scram-sha-256" } else { "md5" };
        let options = [
            "-D",
            "data",
            "-U",
            "loom",
            "--pwfile=password",
            "-A",
            auth,
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ];
        run(as_owner(program("initdb"), &folder).args(options));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let common = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nmax_connections = 300";
        write("data/postgresql.conf", &format!("port = {port}\n{common}\n{settings}"));
        files.iter().for_each(|(name, text)| write(&format!("data/{name}"), text));

        let script = r#"trap '' INT; "$0" start -D data -l log -s; echo; read -r _; "$0" stop -D data -m immediate -s; rm -rf "$PWD""#;
        let mut supervisor = as_owner("sh".into(), &folder);
        supervisor
            .arg("-c")
            .arg(script)
            .arg(program("pg_ctl"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut supervisor = supervisor.spawn().unwrap();
        BufReader::new(supervisor.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        Self { folder, port, password, supervisor, databases: AtomicUsize::new(0) }
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://loom:{}@127.0.0.1:{}/{database}", self.password, self.port)
    }

    /// Creates an empty database, and returns its URL.
    pub fn database(&self) -> String {
        let name = format!("d{}", self.databases.fetch_add(1, SeqCst));
        psql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    pub fn drop_database(&self, url: &str) {
        psql(&self.url("postgres"), &format!("DROP DATABASE {} (FORCE)", url.rsplit('/').next().unwrap()));
    }

    /// Stops the server as a crash would, so it must recover from its write-ahead log.
    pub fn crash(&self) {
        run(as_owner(program("pg_ctl"), &self.folder).args(["stop", "-D", "data", "-m", "immediate"]));
    }

    pub fn restart(&self) {
        run(as_owner(program("pg_ctl"), &self.folder).args(["start", "-D", "data", "-l", "log"]));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.supervisor.wait().unwrap();
    }
}
