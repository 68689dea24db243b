//! What a step costs, beside what the disk alone costs. Run it with `cargo bench`.
//!
//! Each figure is the median of three rounds, and the rounds of different figures take turns, as
//! a disk's speed drifts.

use std::{collections::BTreeMap, path::Path, process::Command, sync::Arc, time::Instant};

use loom_engine::{Bundle, Config, Engine, Launch, Limits, Release, Span, StartRequest, SystemClock};
use loom_journal::{Json, Status};
use loom_store::SqliteStore;
use loom_wasm::WasmRuntime;
use serde_json::json;

const ROUNDS: usize = 3;

/// Seconds for one commit of one 150-byte row, with Loom's durability settings.
fn bare_commit(folder: &Path) -> f64 {
    const COMMITS: u32 = 10_000;
    let db = rusqlite::Connection::open(folder.join("bare.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE rows (key INTEGER PRIMARY KEY, body TEXT)";
    db.execute_batch(setup).unwrap();
    let mut insert = db.prepare("INSERT INTO rows (body) VALUES (?1)").unwrap();
    let started = Instant::now();
    (0..COMMITS).for_each(|_| assert_eq!(insert.execute(["x".repeat(150)]).unwrap(), 1));
    started.elapsed().as_secs_f64() / f64::from(COMMITS)
}

/// Seconds to run `steps` steps, all at once if `wide`, and then to load and replay their log.
async fn flow(folder: &Path, module: &Arc<[u8]>, tool: &str, steps: u32, wide: bool) -> (f64, f64) {
    // A writable folder makes `effects` a tool with effects: a commit precedes each call.
    let manifest = format!(
        r#"flows.script = {{ module = "m", tools = ["pure", "effects"] }}
        tools.pure = {{ module = "m", export = "echo" }}
        tools.effects = {{ module = "m", export = "echo", dirs = [{{ host = {folder:?}, guest = "/", writable = true }}] }}"#
    );
    let runtime = Arc::new(WasmRuntime::new(&Config::default(), None).unwrap());
    let bundle = Bundle::Project(toml::from_str(&manifest).unwrap(), [("m".into(), module.clone())].into());
    let release = Release::check(&*runtime, bundle, Limits::default()).await.unwrap();
    let data = tempfile::tempdir_in(folder).unwrap();
    let store = Arc::new(SqliteStore::open(data.path()).unwrap());
    let engine = Engine::new(store, runtime, Arc::new(SystemClock), Config::default()).await.unwrap();
    engine.deploy(&release).await.unwrap();

    let step = json!({"step": {"id": "s", "tool": tool, "input": {"json": {"i": 1}}}});
    let ops = match wide {
        true => json!([{"repeat": [steps, [{"open": step}]]}, {"repeat": [steps, ["next"]]}]),
        false => json!([{"repeat": [steps, [{"call": step}]]}]),
    };
    let started = Instant::now();
    let id =
        engine.start(&StartRequest::new("script", Json::of(&ops), None), None, Launch::Here).await.unwrap();
    let row = engine.drive(&id, Span(0)).await;
    let live = started.elapsed().as_secs_f64();

    let started = Instant::now();
    let state = engine.state(&row, None).await.unwrap();
    assert_eq!(engine.replay(&state, None).await.unwrap(), None);
    let replayed = started.elapsed().as_secs_f64();
    let succeeded = state.frames.iter().filter(|frame| frame.settled.is_some() && !frame.has_failed());
    assert_eq!((state.status, succeeded.count()), (Status::Completed, steps as usize));
    (live, replayed)
}

#[tokio::main]
async fn main() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    assert!(
        Command::new(repository.join("scripts/build-guests"))
            .arg("tests/guests/script")
            .status()
            .unwrap()
            .success()
    );
    let module: Arc<[u8]> =
        std::fs::read(repository.join("tests/guests/script/build/script.wasm")).unwrap().into();

    let workloads = [
        ("with effects", "effects", false),
        ("pure", "pure", false),
        ("with effects, at once", "effects", true),
    ];
    let mut samples = BTreeMap::<_, Vec<f64>>::new();
    for round in 1..=ROUNDS {
        eprintln!("round {round} of {ROUNDS}");
        // Under the build folder, as a temporary folder may be in memory.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        samples.entry(("bare", "", 0)).or_default().push(bare_commit(folder.path()));
        for ((name, tool, wide), steps) in workloads.into_iter().flat_map(|it| [(it, 10_000), (it, 100_000)])
        {
            let (live, replayed) = flow(folder.path(), &module, tool, steps, wide).await;
            samples.entry((name, "live", steps)).or_default().push(live);
            samples.entry((name, "replayed", steps)).or_default().push(replayed);
        }
    }
    samples.values_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
    let median = |key| samples[&key][ROUNDS / 2];

    let (bare, step) = (median(("bare", "", 0)), median(("with effects", "live", 10_000)) / 10_000.0);
    println!(
        "A bare SQLite commit: {:.0} µs. A step with effects: {:.0} µs, or {:.2}x.\n",
        bare * 1e6,
        step * 1e6,
        step / bare
    );
    println!("| Steps | 10,000 | 100,000 | Growth | Per step |\n|---|---|---|---|---|");
    for (name, how) in workloads.into_iter().flat_map(|(name, ..)| [(name, "live"), (name, "replayed")]) {
        let (few, many) = (median((name, how, 10_000)), median((name, how, 100_000)));
        println!("| {name}, {how} | {few:.3} s | {many:.3} s | {:.1}x | {:.1} µs |", many / few, many * 10.0);
    }
}
