//! What a step costs, beside what the disk alone costs. Run it with `cargo bench`.
//!
//! Each figure is the median of three rounds, and the rounds of different figures take turns, as
//! a disk's speed drifts.

mod floors;

use std::{collections::BTreeMap, path::Path, process::Command, sync::Arc, time::Instant};

use loom_engine::{Bundle, Config, Engine, Launch, Limits, Release, Sight, Span, StartRequest, SystemClock};
use loom_journal::{Event, Json, Key, Link, Record, Scribe, Signer, Status};
use loom_store::SqlStore;
use loom_wasm::WasmRuntime;
use serde_json::{Value, json};

const ROUNDS: usize = 3;
const FEW: u32 = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Serial,
    AtOnce,
    /// Serial, with a subject.
    Sealed,
}

/// Seconds to run `steps` steps, and then to load and replay their log; and that log.
async fn flow(
    folder: &Path,
    module: &Arc<[u8]>,
    tool: &str,
    steps: u32,
    style: Style,
) -> (f64, f64, Vec<Event>) {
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
    let store = Arc::new(SqlStore::open(data.path()).unwrap());
    let engine = Engine::new(store, runtime, Arc::new(SystemClock), Config::default()).await.unwrap();
    engine.deploy(&release).await.unwrap();

    let input: Value =
        serde_json::from_str(if tool == "loom.sandbox" { floors::SCRIPT } else { r#"{"i": 1}"# }).unwrap();
    let step = json!({"step": {"id": "s", "tool": tool, "input": {"json": input}}});
    // Compiles whatever the step needs.
    let warm = StartRequest::new("script", Json::of(&json!([{"call": step}])), None);
    engine.drive(&engine.start(&warm, None, Launch::Here).await.unwrap(), Span(0)).await;
    let ops = match style == Style::AtOnce {
        true => json!([{"repeat": [steps, [{"open": step}]]}, {"repeat": [steps, ["next"]]}]),
        false => json!([{"repeat": [steps, [{"call": step}]]}]),
    };
    let subject = (style == Style::Sealed).then(|| "s".into());
    let (request, started) =
        (StartRequest { subject, ..StartRequest::new("script", Json::of(&ops), None) }, Instant::now());
    let id = engine.start(&request, None, Launch::Here).await.unwrap();
    let row = engine.drive(&id, Span(0)).await.unwrap();
    let live = started.elapsed().as_secs_f64();

    let started = Instant::now();
    let state = engine.state(&row, None).await.unwrap();
    assert_eq!(engine.replay(&state, None).await.unwrap(), None);
    let replayed = started.elapsed().as_secs_f64();
    let succeeded = state.frames.iter().filter(|frame| frame.settled.is_some() && !frame.has_failed());
    assert_eq!((state.status, succeeded.count()), (Status::Completed, steps as usize));
    let mut events = Vec::new();
    engine.fold(&row, None, Sight::Exact, Some(&mut |event| events.push(event.clone()))).await.unwrap();
    (live, replayed, events)
}

/// Seconds of CPU to encode `events`; and to chain, to seal and to sign them too.
fn protection(events: &[Event]) -> [f64; 4] {
    let time = |write: &mut dyn FnMut(&Event) -> Record| {
        let started = Instant::now();
        events.iter().for_each(|event| drop(std::hint::black_box(write(event))));
        started.elapsed().as_secs_f64()
    };
    let (key, signer) = (Arc::new(Key::generate()), Arc::new(Signer::new(&Key::generate())));
    let [chain, seal, sign] = [(None, None), (Some(key), None), (None, Some(signer))].map(|(key, signer)| {
        let mut scribe = Scribe::new(Link::default(), key, signer);
        time(&mut |event| scribe.write(event, &mut Vec::new()))
    });
    [time(&mut Event::encode), chain, seal, sign]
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
        ("with effects", "effects", Style::Serial),
        ("with effects, sealed", "effects", Style::Sealed),
        ("pure", "pure", Style::Serial),
        ("pure, sealed", "pure", Style::Sealed),
        ("with effects, at once", "effects", Style::AtOnce),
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
        for ((name, tool, style), &steps) in
            workloads.into_iter().flat_map(|it| sizes.iter().map(move |size| (it, size)))
        {
            let (live, replayed, events) = flow(&granted, &module, tool, steps, style).await;
            if (name, steps) == ("with effects", FEW) {
                let parts = ["encode", "chain", "seal", "sign"].into_iter().zip(protection(&events));
                parts.for_each(|(part, seconds)| note((part, "bare", FEW), seconds));
            }
            note((name, "live", steps), live);
            note((name, "replayed", steps), replayed);
        }
        note(("script", "bare", FEW), tokio::task::spawn_blocking(|| floors::scripts(FEW)).await.unwrap());
        note(("script", "live", FEW), flow(&granted, &module, "loom.sandbox", FEW, Style::Serial).await.0);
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
    println!("\n| | CPU for each step | Of a step with effects | Of a pure step |\n|---|---|---|---|");
    for (title, part, base) in
        [("The chain", "chain", "encode"), ("Sealing", "seal", "chain"), ("Signing", "sign", "chain")]
    {
        let cost = each(part, "bare") - each(base, "bare");
        let [effects, pure] = ["with effects", "pure"].map(|name| 100.0 * cost / each(name, "live"));
        println!("| {title} | {cost:.1} µs | {effects:.1}% | {pure:.1}% |");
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
