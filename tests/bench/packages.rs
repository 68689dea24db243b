//! What importing a large package adds to a call, and to an edit. It needs the packages that `scripts/test` installs.

use std::{fs, os::unix::fs::symlink, time::Instant};

use crate::{
    Figures, median,
    node::{Node, guests, scratch},
    realistic::edit,
    report,
    workloads::one_flow,
};

const STEPS: u32 = 2000;
const NPM_IMPORTS: [(&str, &str); 3] = [
    ("stripe", "export { default as Stripe } from 'stripe';"),
    ("ai", "export { generateText } from 'ai';"),
    ("pdf-lib", "export { PDFDocument } from 'pdf-lib';"),
];
const PYTHON_IMPORTS: [(&str, &str); 1] = [("pydantic-httpx", "import httpx\nimport pydantic")];

/// Measures a serial step whose module is the benchmark's `source`, with `imports` added at its top.
async fn with_imports(manifest: &str, source: &str, imports: &str) -> Figures {
    let project = scratch();
    let repository = guests().join("../../..");
    symlink(repository.join("tests/platform/packages/node_modules"), project.path().join("node_modules"))
        .unwrap();
    symlink(repository.join("target/python-packages"), project.path().join(".venv")).unwrap();
    let text = fs::read_to_string(guests().join(source)).unwrap();
    fs::write(project.path().join(source), format!("{imports}\n{text}")).unwrap();
    let copy = project.path().join("loom.toml");
    fs::copy(guests().join(manifest), &copy).unwrap();

    let node = Node::start(copy.to_str().unwrap(), None);
    let started = Instant::now();
    one_flow(&node, "serial", 1, "").await;
    let first_call_seconds = started.elapsed().as_secs_f64();
    one_flow(&node, "serial", STEPS, "").await;
    let figures = median(async || one_flow(&node, "serial", STEPS, "").await).await;
    drop(node);
    let mut all = edit(project.path(), source).await;
    all.extend([("ms_per_step", figures["ms_per_step"]), ("first_call_seconds", first_call_seconds)]);
    all
}

/// Reports each package, and returns the worst ratio to a module that imports nothing.
pub async fn run() -> Figures {
    let mut worst = 0.0;
    let languages =
        [("javascript.toml", "flows.ts", &NPM_IMPORTS[..]), ("python.toml", "flows.py", &PYTHON_IMPORTS[..])];
    for (manifest, source, packages) in languages {
        let bare = with_imports(manifest, source, "").await;
        report(&format!("packages-{source}"), &bare);
        for (name, imports) in packages {
            let mut figures = with_imports(manifest, source, imports).await;
            let ratio = figures["ms_per_step"] / bare["ms_per_step"];
            figures.insert("ratio", ratio);
            report(&format!("packages-{name}"), &figures);
            worst = ratio.max(worst);
        }
    }
    [("worst_ratio", worst)].into()
}
