//! Wraps the real runtime, so that a scenario's mocks answer for its tools.

use std::{collections::BTreeMap, pin::Pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_engine::{
    Runtime,
    attempt::{Report, Runner, ToolCall},
    guest::{Allowance, Compiler, Exit, Module, Role, SyscallChannel},
    tools::{AttemptProvider, Provider, ToolDescription},
};
use loom_journal::{Failure, FailureKind, Fingerprint, Json, code};
use loom_manifest::{ToolKind, ToolSpec};
use parking_lot::Mutex;

use super::format::{Mock, json_or_null, step_key};

const HAS_EFFECTS: &str = "a tool with effects never runs in a test";

/// The mocks of the scenario that is playing, and how they have been used.
#[derive(Default)]
pub(super) struct MockState {
    /// A key is a step's key or a tool's name.
    by_key: BTreeMap<String, MockOutcomes>,
    /// A message for each attempt that needed a mock and had none.
    missing_mocks: Vec<String>,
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

    pub(super) fn missing_mocks(&self) -> &[String] {
        &self.missing_mocks
    }

    pub(super) fn unused_keys(&self) -> impl Iterator<Item = &String> {
        self.by_key.iter().filter(|(_, mock)| mock.times_used == 0).map(|(key, _)| key)
    }

    /// Returns the outcome for `call`. A step's mock takes precedence over its tool's mock. The last outcome
    /// in a list repeats for all later attempts.
    fn next_outcome(&mut self, call: &ToolCall) -> Option<Mock> {
        let step = step_key(&call.execution.root(), &call.execution, &call.step);
        let key = if self.by_key.contains_key(&step) { &*step } else { &*call.tool };
        let mock = self.by_key.get_mut(key)?;
        let outcome = mock.outcomes.get(mock.times_used).or(mock.outcomes.last());
        mock.times_used += 1;
        outcome.cloned()
    }
}

/// Returns a runtime in which `mocks` can answer for any tool that makes attempts. Inline tools run as usual.
pub(super) fn mock_runtime(real: Runtime, mocks: &Arc<Mutex<MockState>>) -> Runtime {
    let compiler = Mocked { real: real.compiler().clone(), mocks: mocks.clone() };
    let provider = Mocked { real: Arc::new(real.clone()), mocks: mocks.clone() };
    real.with_compiler(Arc::new(compiler)).with_provider(provider)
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
            let mock = mocks.lock().next_outcome(&call);
            match (mock, real) {
                (Some(mock), _) => Box::pin(run_mock(mock)),
                (None, Ok(real)) => real(call),
                (None, Err(reason)) => {
                    let problem =
                        format!("the step `{}` needs a mock for `{}`: {reason}", call.step, call.tool);
                    mocks.lock().missing_mocks.push(problem.clone());
                    Box::pin(async { Report::Interrupted(Failure::permanent(code::DENIED, problem)) })
                }
            }
        })
    }
}

async fn run_mock(mock: Mock) -> Report {
    tokio::time::sleep(Duration::from_millis(mock.takes.map_or(0, |span| span.0))).await;
    let Some(error) = mock.error else { return Report::Output(json_or_null(mock.output.as_ref())) };
    let kind = error.kind.unwrap_or(FailureKind::Permanent);
    let mut failure = Failure::new(kind, &error.code, error.message.unwrap_or_default());
    failure.data = error.data.as_ref().map(|data| json_or_null(Some(data)));
    // A `loom.` code is reported as a failure that the host raised, so a mock can simulate a timeout or a trap.
    if error.code.starts_with("loom.") { Report::Interrupted(failure) } else { Report::Failed(failure) }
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
        self.real.provider(kind).is_some()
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
