//! What a step costs, beside what the disk alone costs. Run it with `cargo bench`.
//!
//! Each figure is the median of three rounds, and the rounds of different figures take turns, as
//! a disk's speed drifts.

mod floors;

use std::{collections::BTreeMap, path::Path, process::Command, sync::Arc, time::Instant};

use loom_engine::{Bundle, Config, Engine, Launch, Limits, Release, Span, StartRequest, SystemClock};
use loom_journal::{Json, Status};
use loom_store::SqliteStore;
use loom_wasm::WasmRuntime;
use serde_json::{Value, json};

const ROUNDS: usize = 3;
const FEW: u32 = 10_000;

/// Seconds to run `steps` steps, all at once if `wide`, and then to load and replay their log.
async fn flow(folder: &Path, module: &Arc<[u8]>, tool: &str, steps: u32, wide: bool) -> (f64, f64) {
    // A writable folder makes `effects` a tool with effects: a commit precedes each call.
    let manifest = format!(
        r#"flows.script = {{ module = "m", tools = ["pure", "effects", "loom.sandbox"] }}
        tools.pure = {{ module = "m", export = "echo" }}
        tools.effects = {{ module = "m", export = "echo", dirs = [{{ host = {folder:?}, guest = "/", writable = true }}] }}"#
    );
    let runtime = Arc::new(WasmRuntime::new(&Config::default(), None).unwrap());
    let bundle = Bundle::Project(toml::from_str(&manifest).unwrap(), [("m".into(), module.clone())].into());
    let release = Release::check(&*runtime, bundle, Limits::default()).await.unwrap();
    let data = tempfile::tempdir_in(folder.parent().unwrap()).unwrap();
    let store = Arc::new(SqliteStore::open(data.path()).unwrap());
    let engine = Engine::new(store, runtime, Arc::new(SystemClock), Config::default()).await.unwrap();
    engine.deploy(&release).await.unwrap();

    let input: Value =
        serde_json::from_str(if tool == "loom.sandbox" { floors::SCRIPT } else { r#"{"i": 1}"# }).unwrap();
    let step = json!({"step": {"id": "s", "tool": tool, "input": {"json": input}}});
    // Compiles whatever the step needs.
    let warm = StartRequest::new("script", Json::of(&json!([{"call": step}])), None);
    engine.drive(&engine.start(&warm, None, Launch::Here).await.unwrap(), Span(0)).await;
    let ops = match wide {
        true => json!([{"repeat": [steps, [{"open": step}]]}, {"repeat": [steps, ["next"]]}]),
        false => json!([{"repeat": [steps, [{"call": step}]]}]),
    };
    let started = Instant::now();
    let id =
        engine.start(&StartRequest::new("script", Json::of(&ops), None), None, Launch::Here).await.unwrap();
    let row = engine.drive(&id, Span(0)).await.unwrap();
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

    // `cargo bench -- quick` leaves out the long runs.
    let sizes: &[u32] = if std::env::args().any(|arg| arg == "quick") { &[FEW] } else { &[FEW, 10 * FEW] };
    let workloads = [
        ("with effects", "effects", false),
        ("pure", "pure", false),
        ("with effects, at once", "effects", true),
    ];
    let mut samples = BTreeMap::<_, Vec<f64>>::new();
    let mut note = |key, seconds| samples.entry(key).or_default().push(seconds);
    for round in 1..=ROUNDS {
        eprintln!("round {round} of {ROUNDS}");
        // Under the build folder, as a temporary folder may be in memory.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let granted = folder.path().canonicalize().unwrap().join("granted");
        std::fs::create_dir(&granted).unwrap();
        note(("commit", "bare", FEW), floors::commits(folder.path(), FEW));
        for ((name, tool, wide), &steps) in
            workloads.into_iter().flat_map(|it| sizes.iter().map(move |size| (it, size)))
        {
            let (live, replayed) = flow(&granted, &module, tool, steps, wide).await;
            note((name, "live", steps), live);
            note((name, "replayed", steps), replayed);
        }
        note(("script", "bare", FEW), tokio::task::spawn_blocking(|| floors::scripts(FEW)).await.unwrap());
        note(("script", "live", FEW), flow(&granted, &module, "loom.sandbox", FEW, false).await.0);
    }
    samples.values_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
    let median = |name, how, steps| samples[&(name, how, steps)][ROUNDS / 2];
    let each = |name, how| median(name, how, FEW) * 1e6 / f64::from(FEW);

    println!("| | Loom | Floor | Ratio |\n|---|---|---|---|");
    for (title, name, floor) in
        [("A step with effects", "with effects", "commit"), ("A sandbox call", "script", "script")]
    {
        let (loom, floor) = (each(name, "live"), each(floor, "bare"));
        println!("| {title} | {loom:.0} µs | {floor:.0} µs | {:.2}x |", loom / floor);
    }
    println!("\n| Steps | Each, of 10,000 | 10,000 | 100,000 | Growth |\n|---|---|---|---|---|");
    for (name, how) in workloads.into_iter().flat_map(|(name, ..)| [(name, "live"), (name, "replayed")]) {
        let few = median(name, how, FEW);
        let many = sizes
            .get(1)
            .map(|steps| median(name, how, *steps))
            .map(|many| format!("{many:.3} s | {:.1}x", many / few));
        println!(
            "| {name}, {how} | {:.1} µs | {few:.3} s | {} |",
            each(name, how),
            many.unwrap_or("|".into())
        );
    }
}
