//! `loom test`: a flow's real component on the real engine, in memory and under virtual time.
//!
//! A [`Scenario`] says what the world does and what should come of it. The flow is evicted at
//! every syscall, so a scenario that passes has also shown that the flow replays.

mod mocks;
mod play;
mod record;
mod time;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use loom_api::{
    operations::Show,
    views::{StateView, Value},
};
use loom_engine::Runtime;
use loom_journal::{Digest, ExecutionId, FailureKind, Millis, Status, present};
use loom_manifest::{Limits, Span};
use loom_server::Client;
use play::Stage;
pub use record::record;
use serde::{Deserialize, Serialize};

use crate::{Exit, Halt, input, render::Printer, terminal};

loom_journal::documents! {
    derive(Default, Deserialize);

    /// A scenario file. `docs/testing.md` is the reference.
    #[serde(deny_unknown_fields)]
    Scenario {
        flow: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        mocks: BTreeMap<String, Vec<Mock>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        then: Vec<Action>,
        expect: Expectation;
        input: Value,
        id: String,
        tenant: String,
        seed: Digest,
        #[serde(deserialize_with = "time::deserialize")]
        started_at: Millis
    }

    /// One attempt's outcome.
    #[serde(deny_unknown_fields)]
    Mock {;
        #[serde(deserialize_with = "present")]
        output: Value,
        error: MockFailure,
        takes: Span
    }

    #[serde(deny_unknown_fields)]
    MockFailure {
        code: String;
        message: String,
        kind: FailureKind,
        data: Value
    }

    /// Something that happens outside. Exactly one of the first four fields is set.
    #[serde(deny_unknown_fields)]
    Action {;
        skip: Span,
        resume: String,
        send: String,
        cancel: String,
        payload: Value,
        to: String,
        at: Span
    }

    #[serde(deny_unknown_fields)]
    Expectation {;
        status: Status,
        #[serde(deserialize_with = "present")]
        output: Value,
        error: String,
        waiting_on: String,
        steps: Vec<String>
    }
}

/// How one scenario went.
#[derive(Serialize)]
pub struct Verdict {
    pub file: String,
    pub passed: bool,
    pub problems: Vec<String>,
}

impl Scenario {
    pub fn parse(text: &str) -> Result<Self, String> {
        let scenario: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let is_clear = |mocks: &Vec<Mock>| {
            !mocks.is_empty() && mocks.iter().all(|it| it.output.is_some() != it.error.is_some())
        };
        if let Some((name, _)) = scenario.mocks.iter().find(|(_, mocks)| !is_clear(mocks)) {
            return Err(format!(
                "the mock `{name}` must list one or more outcomes, each with an `output` or an `error`"
            ));
        }
        let verbs = |it: &Action| {
            [&it.resume, &it.send, &it.cancel].into_iter().flatten().count() + usize::from(it.skip.is_some())
        };
        if scenario.then.iter().any(|action| verbs(action) != 1) {
            return Err(
                "each item of `then` needs exactly one of `skip`, `resume`, `send` and `cancel`".into()
            );
        }
        Ok(scenario)
    }
}

/// `loom test`
pub async fn test(
    runtime: Runtime,
    files: Vec<PathBuf>,
    project: &Path,
    printer: &Printer<'_>,
) -> Result<Exit, Halt> {
    if let Some(folder) = files.iter().find(|file| file.is_dir()).map(|it| it.display()) {
        return Err(
            format!("{folder} is a folder; give scenario files, or a project with `--project`").into()
        );
    }
    let limits = Limits::default();
    let bundle = input::bundle(project, &limits)?;
    let mut scenarios = Vec::new();
    for file in if files.is_empty() { find(project)? } else { files } {
        let file = file.display().to_string();
        let text = input::json("a scenario", &format!("@{file}"), &limits).await?;
        scenarios.push((Scenario::parse(text.text()).map_err(|why| format!("{file}: {why}"))?, file));
    }
    let (stage, total, mut failed) = (Stage::new(runtime, bundle).await?, scenarios.len(), 0);
    for (scenario, file) in scenarios {
        let problems = stage.play(scenario).await;
        failed += usize::from(!problems.is_empty());
        // Every one is played, so that the exit code is true even if nobody reads this.
        let _ = printer.verdict(&Verdict { file, passed: problems.is_empty(), problems });
    }
    terminal::note("scenarios", terminal::QUIET, &format!("{} of {total} passed", total - failed));
    Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
}

/// The state of exactly the execution `id`, with every frame.
async fn state(client: &Client, id: &ExecutionId) -> loom_api::Result<StateView> {
    client.call(Show { id: id.with_generation(), limit: Some(u32::MAX), ..Show::default() }).await
}

/// The `.json` files in the project's `tests` folder, in order.
fn find(project: &Path) -> Result<Vec<PathBuf>, String> {
    let folder = if project.is_dir() { project } else { project.parent().unwrap_or(project) }.join("tests");
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))).collect();
    files.sort();
    if files.is_empty() {
        return Err(format!(
            "there is no scenario in {}; write one, or save one with `loom record ID`",
            folder.display()
        ));
    }
    Ok(files)
}

/// A step's name in `mocks`: its id, after the path from the scenario's execution to its own.
fn step_key(root: &str, execution: &str, step: &str) -> String {
    match execution.strip_prefix(root).unwrap_or(execution).trim_start_matches('/') {
        "" => step.into(),
        path => format!("{path}/{step}"),
    }
}
