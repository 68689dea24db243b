//! Counts of the work that a flow of three steps takes. They show gains that are too small for the clock.
//!
//! One client runs flows in turn, so that no two flows share a commit.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    Figures,
    node::{Node, new_id, scratch},
    workloads::outputs,
};

const WARM_UP_FLOWS: u32 = 100;
const FLOWS: u32 = 256;
const PAGE_KIB: f64 = 4.0;
/// Each figure counts the calls of the functions whose names end like this. rusqlite resets a statement once each time that it runs.
const COUNTED_CALLS: [(&str, &[&str]); 2] = [
    ("allocations", &["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"]),
    ("sql_statements", &["sqlite3_reset"]),
];

async fn run_flows(node: &Node, flows: u32) {
    let mut connection = node.connect().await;
    for _ in 0..flows {
        connection.run("serial", &new_id(), "3", &outputs(3)).await;
    }
}

/// Adds up the numbers after `label` in the lines of `text` that contain it.
fn sum_after(label: &str, text: &str) -> f64 {
    let rests = text.lines().filter_map(|line| Some(line.split_once(label)?.1));
    rests.map(|rest| rest.split_whitespace().next().unwrap().parse::<f64>().unwrap()).sum()
}

fn context_switches(node: &Node) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", node.process.id())).unwrap();
    let statuses = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("status")));
    statuses.map(|status| sum_after("ctxt_switches:", &status)).sum()
}

/// Returns how many pages of its memory an instance has written, on average. The pool restores each of them.
fn pages_reset(node: &Node) -> f64 {
    let smaps = fs::read_to_string(format!("/proc/{}/smaps", node.process.id())).unwrap();
    let maps = Vec::from_iter(smaps.split("VmFlags:"));
    // A memory is a run of writable mappings around its image. Inaccessible mappings lie between the memories.
    let runs = maps.split(|map| !map.contains(" rw-p "));
    let memories = runs.map(|run| run.concat()).filter(|run| run.contains("wasm-memory-image"));
    let written = Vec::from_iter(memories.map(|memory| sum_after("Anonymous:", &memory) / PAGE_KIB));
    written.iter().sum::<f64>() / written.len() as f64
}

/// Returns how many system calls the server makes for one flow.
async fn system_calls(node: &Node) -> f64 {
    let mut strace = Command::new("strace")
        .args(["--follow-forks", "--summary-only", "--summary-columns=calls"])
        .arg(format!("--attach={}", node.process.id()))
        .stderr(Stdio::piped())
        .spawn()
        .expect("strace is installed");
    let mut lines = BufReader::new(strace.stderr.take().unwrap()).lines().map(Result::unwrap);
    let first_line = lines.next().unwrap();
    assert!(first_line.contains("attached"), "{first_line}");
    run_flows(node, FLOWS).await;
    kill_process(Pid::from_child(&strace), Signal::INT).unwrap();
    let total = lines.find_map(|line| line.strip_suffix("total")?.trim().parse::<f64>().ok());
    strace.wait().unwrap();
    total.unwrap() / f64::from(FLOWS)
}

/// Returns what the kernel counts, on an ordinary server.
async fn from_kernel(manifest: &str) -> Figures {
    let node = Node::start(manifest, None);
    run_flows(&node, WARM_UP_FLOWS).await;
    let before = context_switches(&node);
    run_flows(&node, FLOWS).await;
    let switches = (context_switches(&node) - before) / f64::from(FLOWS);
    [
        ("context_switches", switches),
        ("pages_reset_per_instance", pages_reset(&node)),
        ("system_calls", system_calls(&node).await),
    ]
    .into()
}

/// Returns how often each function was called, from a profile with uncompressed names.
fn calls(profile: &str) -> BTreeMap<&str, f64> {
    let mut calls = BTreeMap::new();
    let mut callee = "";
    for line in profile.lines() {
        callee = line.strip_prefix("cfn=").unwrap_or(callee);
        if line.starts_with("calls=") {
            *calls.entry(callee).or_default() += sum_after("calls=", line);
        }
    }
    calls
}

/// Returns what callgrind counts. valgrind has too little address space for the pool, so each instance is mapped anew.
async fn from_callgrind(manifest: &str) -> Figures {
    let folder = scratch();
    let output = folder.path().join("profile");
    let output_option = format!("--callgrind-out-file={}", output.display());
    let options = ["--instr-atstart=no", "--compress-strings=no", &output_option];
    let node = Node::start_under(
        &[&["valgrind", "--quiet", "--tool=callgrind"], &options[..]].concat(),
        manifest,
        None,
    );
    let control = |option: &str| {
        let run = Command::new("callgrind_control")
            .arg(option)
            .arg(node.process.id().to_string())
            .output()
            .unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    };
    run_flows(&node, WARM_UP_FLOWS).await;
    control("--instr=on");
    control("--zero");
    run_flows(&node, FLOWS).await;
    control("--dump");

    let profile = fs::read_to_string(output.with_extension("1")).unwrap();
    // `callgrind_annotate` can show where the instructions went.
    fs::write(folder.path().with_file_name(format!("{manifest}.callgrind")), &profile).unwrap();
    let mut figures = Figures::from([("instructions", sum_after("totals:", &profile))]);
    let calls = calls(&profile);
    for (name, functions) in COUNTED_CALLS {
        let is_counted = |callee: &str| functions.iter().any(|function| callee.ends_with(function));
        let total = calls.iter().filter(|(callee, _)| is_counted(callee)).map(|(_, count)| count).sum();
        assert!(total > 0.0, "the profile has no calls of {functions:?}");
        figures.insert(name, total);
    }
    figures.into_iter().map(|(name, total)| (name, total / f64::from(FLOWS))).collect()
}

/// Returns the counts for one flow of `manifest`.
pub async fn measure(manifest: &str) -> Figures {
    from_kernel(manifest).await.into_iter().chain(from_callgrind(manifest).await).collect()
}
