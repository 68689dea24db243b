//! Wraps the real runtime, so that a scenario's mocks answer for its tools.

use std::{collections::BTreeMap, pin::Pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_engine::{
    Runtime,
    attempt::{Report, Runner},
    guest::{Allowance, Compiler, Exit, Module, Role, SyscallChannel},
    tools::{
        AttemptProvider, Denial, InlineOutcome, InlineProvider, InlineStep, Prerequisite, Provider,
        ToolDescription,
    },
};
use loom_journal::{ExecutionId, Failure, FailureKind, Fingerprint, Json, code};
use loom_manifest::{ToolKind, ToolSpec};
use parking_lot::Mutex;

use super::format::{Mock, MockFailure, json_or_null, step_key};

/// The inline tools that reach other executions. A scenario may mock these.
pub(super) const CALL: &str = "loom.call";
pub(super) const PUBLISH: &str = "loom.publish";

const HAS_EFFECTS: &str = "a tool with effects never runs in a test";

/// The mocks of the scenario that is playing, and how they have been used.
#[derive(Default)]
pub(super) struct MockState {
    /// A key is a step's key or a tool's name.
    by_key: BTreeMap<String, MockOutcomes>,
    /// A message for each attempt that needed a mock and had none, or could not use its mock.
    problems: Vec<String>,
}

struct MockOutcomes {
    outcomes: Vec<Mock>,
    times_used: usize,
}

impl MockState {
    pub(super) fn new(mocks: &BTreeMap<String, Vec<Mock>>) -> Self {
        let mut state = Self::default();
        for (key, outcomes) in mocks {
            state.by_key.insert(key.clone(), MockOutcomes { outcomes: outcomes.clone(), times_used: 0 });
        }
        state
    }

    pub(super) fn problems(&self) -> &[String] {
        &self.problems
    }

    pub(super) fn unused_keys(&self) -> impl Iterator<Item = &String> {
        self.by_key.iter().filter(|(_, mock)| mock.times_used == 0).map(|(key, _)| key)
    }

    /// Returns the outcome for a step. A step's mock takes precedence over its tool's mock. The last outcome
    /// in a list repeats for all later attempts.
    fn next_outcome(&mut self, execution: &ExecutionId, step: &str, tool: &str) -> Option<Mock> {
        let step = step_key(&execution.root(), execution, step);
        let key = if self.by_key.contains_key(&step) { &*step } else { tool };
        let mock = self.by_key.get_mut(key)?;
        let outcome = mock.outcomes.get(mock.times_used).or(mock.outcomes.last());
        mock.times_used += 1;
        outcome.cloned()
    }
}

/// Returns a runtime in which `mocks` can answer for any tool that makes attempts, for `loom.call` and for
/// `loom.publish`. The other inline tools run as usual.
pub(super) fn mock_runtime(real: Runtime, mocks: &Arc<Mutex<MockState>>) -> Runtime {
    let compiler = Mocked { real: real.compiler().clone(), mocks: mocks.clone() };
    let provider = Mocked { real: Arc::new(real.clone()), mocks: mocks.clone() };
    let mut runtime = real.clone().with_compiler(Arc::new(compiler)).with_provider(provider);
    for (tool, kind) in [(CALL, ToolKind::Call), (PUBLISH, ToolKind::Publish)] {
        let real = real.inline_providers().iter().rfind(|provider| provider.handles(&kind));
        let real = real.expect("every built-in tool has a provider").clone();
        runtime = runtime.with_inline_provider(MockedInline { tool, kind, real, mocks: mocks.clone() });
    }
    runtime
}

/// A compiler, a module or a runtime whose tools are mocked.
struct Mocked<T: ?Sized> {
    real: Arc<T>,
    mocks: Arc<Mutex<MockState>>,
}

impl<T: ?Sized> Mocked<T> {
    /// Returns a runner that uses a mock if there is one. Otherwise it uses `real`, which is the real runner
    /// or the reason why the tool cannot run.
    fn runner(&self, real: Result<Runner, String>) -> Runner {
        let mocks = self.mocks.clone();
        Box::new(move |call| {
            let mock = mocks.lock().next_outcome(&call.execution, &call.step, &call.tool);
            match (mock, real) {
                (Some(mock), _) => Box::pin(run_mock(mock)),
                (None, Ok(real)) => real(call),
                (None, Err(reason)) => {
                    let problem =
                        format!("the step `{}` needs a mock for `{}`: {reason}", call.step, call.tool);
                    mocks.lock().problems.push(problem.clone());
                    Box::pin(async { Report::Interrupted(Failure::permanent(code::DENIED, problem)) })
                }
            }
        })
    }
}

async fn run_mock(mock: Mock) -> Report {
    tokio::time::sleep(Duration::from_millis(mock.takes.map_or(0, |span| span.0))).await;
    let Some(error) = mock.error else { return Report::Output(json_or_null(mock.output.as_ref())) };
    let failure = to_failure(error);
    // A `loom.` code is reported as a failure that the host raised, so a mock can simulate a timeout or a trap.
    if failure.code.starts_with("loom.") { Report::Interrupted(failure) } else { Report::Failed(failure) }
}

fn to_failure(error: MockFailure) -> Failure {
    let kind = error.kind.unwrap_or(FailureKind::Permanent);
    let mut failure = Failure::new(kind, &error.code, error.message.unwrap_or_default());
    failure.data = error.data.as_ref().map(|data| json_or_null(Some(data)));
    failure
}

#[async_trait]
impl Compiler for Mocked<dyn Compiler> {
    async fn compile(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String> {
        let real = self.real.compile(fingerprint, bytes).await?;
        // Keep the compiled code, because tests run often and an interpreter takes seconds to compile.
        real.keep();
        Ok(Arc::new(Mocked { real, mocks: self.mocks.clone() }))
    }

    fn check_tool(&self, spec: &ToolSpec) -> Result<(), String> {
        self.real.check_tool(spec)
    }

    fn embedded_module(&self, path: &str) -> Option<Arc<[u8]>> {
        self.real.embedded_module(path)
    }
}

impl Provider for Mocked<Runtime> {
    fn handles(&self, kind: &ToolKind) -> bool {
        kind.worker().is_some() || self.real.provider(kind).is_some()
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        self.real.check_tool(spec)
    }

    fn describe(&self, spec: &ToolSpec) -> Option<ToolDescription> {
        self.real.describe(spec)
    }
}

#[async_trait]
impl AttemptProvider for Mocked<Runtime> {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let real = match self.real.provider(&spec.kind) {
            Some(provider) if !spec.has_effects() => provider.prepare(spec).await,
            _ => Err(HAS_EFFECTS.into()),
        };
        Ok(self.runner(real))
    }
}

/// An inline tool that runs for real unless its step has a mock.
struct MockedInline {
    tool: &'static str,
    kind: ToolKind,
    real: Arc<dyn InlineProvider>,
    mocks: Arc<Mutex<MockState>>,
}

impl MockedInline {
    fn next_outcome(&self, step: &InlineStep) -> Option<Mock> {
        // Inline steps run in the order of their calls, so the first open step with this input is the one that runs.
        let open_frames = step.state.frames.iter().filter(|frame| frame.settled.is_none());
        let mut of_tool = open_frames.filter(|frame| &*frame.target == self.tool);
        let frame = of_tool.find(|frame| {
            frame.step().is_some_and(|open| open.attempts == 0 && open.input.as_ref() == Some(step.input))
        })?;
        let mut mocks = self.mocks.lock();
        let mock = mocks.next_outcome(&step.state.id, &frame.id, self.tool)?;
        if mock.takes.is_some() {
            mocks.problems.push(format!("a mock of `{}` answers at once, so remove its `takes`", self.tool));
        }
        Some(mock)
    }
}

impl Provider for MockedInline {
    fn handles(&self, kind: &ToolKind) -> bool {
        *kind == self.kind
    }

    fn check(&self, spec: &ToolSpec) -> Result<(), String> {
        self.real.check(spec)
    }

    fn describe(&self, spec: &ToolSpec) -> Option<ToolDescription> {
        self.real.describe(spec)
    }
}

#[async_trait]
impl InlineProvider for MockedInline {
    fn prerequisite(&self) -> Prerequisite {
        self.real.prerequisite()
    }

    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        match self.next_outcome(&step) {
            Some(Mock { error: Some(error), .. }) => Err(to_failure(error).into()),
            Some(mock) => Ok(InlineOutcome::output_only(json_or_null(mock.output.as_ref()))),
            None => self.real.run(step).await,
        }
    }
}

#[async_trait]
impl Module for Mocked<dyn Module> {
    async fn describe(&self, role: Role, allowance: Allowance) -> Result<Option<String>, String> {
        self.real.describe(role, allowance).await
    }

    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        syscalls: SyscallChannel,
    ) -> Pin<Box<dyn Future<Output = Exit> + Send>> {
        self.real.run(export, input, allowance, syscalls)
    }

    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let real = if spec.has_effects() { Err(HAS_EFFECTS.into()) } else { self.real.clone().tool(spec) };
        Ok(self.runner(real))
    }

    fn imports(&self) -> Option<Vec<String>> {
        self.real.imports()
    }

    fn keep(&self) {
        self.real.keep();
    }
}
