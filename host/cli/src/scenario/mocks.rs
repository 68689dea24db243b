//! A runtime in which no tool reaches the world.

use std::{collections::BTreeMap, pin::Pin, sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_api::views::Value;
use loom_engine::{
    Runtime,
    attempt::{Report, Runner, ToolCall},
    guest::{Allowance, Compiler, Exit, Module, Role, SyscallChannel},
    tools::{AttemptProvider, Provider, ToolDescription},
};
use loom_journal::{Failure, FailureKind, Fingerprint, Json, code};
use loom_manifest::{ToolKind, ToolSpec};
use parking_lot::Mutex;

use super::{Mock, step_key};

/// The mocks of the scenario that is playing.
#[derive(Default)]
pub struct Script {
    /// Each with how often it has been used.
    pub mocks: BTreeMap<String, (Vec<Mock>, usize)>,
    pub problems: Vec<String>,
}

/// A compiler, a module or a runtime, with its tools mocked.
struct Mocked<T: ?Sized> {
    real: Arc<T>,
    script: Arc<Mutex<Script>>,
}

pub fn json(value: Option<&Value>) -> Json {
    value.map_or_else(Json::null, |value| Json::parse(value.get()).expect("it was parsed as JSON"))
}

impl Script {
    /// The last outcome of a list stands for all later attempts.
    fn next(&mut self, call: &ToolCall) -> Option<Mock> {
        let step = step_key(&call.execution.root().0, &call.execution.0, &call.step);
        let key = if self.mocks.contains_key(&step) { &*step } else { &*call.tool };
        let (outcomes, used) = self.mocks.get_mut(key)?;
        *used += 1;
        outcomes.get(*used - 1).or(outcomes.last()).cloned()
    }
}

impl<T: ?Sized> Mocked<T> {
    /// `real` runs a tool that has no mock, or says why it cannot.
    fn runner(&self, real: Result<Runner, String>) -> Runner {
        let script = self.script.clone();
        Box::new(move |call| {
            let mock = script.lock().next(&call);
            match (mock, real) {
                (Some(mock), _) => Box::pin(perform(mock)),
                (None, Ok(real)) => real(call),
                (None, Err(why)) => {
                    let problem = format!("the step `{}` needs a mock for `{}`: {why}", call.step, call.tool);
                    script.lock().problems.push(problem.clone());
                    Box::pin(async { Report::Interrupted(Failure::permanent(code::DENIED, problem)) })
                }
            }
        })
    }
}

async fn perform(mock: Mock) -> Report {
    tokio::time::sleep(Duration::from_millis(mock.takes.map_or(0, |span| span.0))).await;
    let Some(error) = mock.error else { return Report::Output(json(mock.output.as_ref())) };
    let failure = Failure::new(
        error.kind.unwrap_or(FailureKind::Permanent),
        &error.code,
        error.message.unwrap_or_default(),
    );
    // As the host's word, so that a mock can stand for a timeout or a trap too.
    let report = if error.code.starts_with("loom.") { Report::Interrupted } else { Report::Failed };
    report(Failure { data: error.data.as_ref().map(|data| json(Some(data))), ..failure })
}

const HAS_EFFECTS: &str = "a tool with effects never runs in a test";

/// Returns `real` with every tool that makes attempts mocked by `script`. Inline tools run as they always do.
pub fn mock_runtime(real: Runtime, script: &Arc<Mutex<Script>>) -> Runtime {
    let compiler = Mocked { real: real.compiler().clone(), script: script.clone() };
    let provider = Mocked { real: Arc::new(real.clone()), script: script.clone() };
    real.with_compiler(Arc::new(compiler)).with_provider(provider)
}

#[async_trait]
impl Compiler for Mocked<dyn Compiler> {
    async fn compile(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String> {
        let real = self.real.compile(fingerprint, bytes).await?;
        // Tests are run again and again, and an interpreter takes seconds to compile.
        real.keep();
        Ok(Arc::new(Mocked { real, script: self.script.clone() }))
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
        port: SyscallChannel,
    ) -> Pin<Box<dyn Future<Output = Exit> + Send>> {
        self.real.run(export, input, allowance, port)
    }

    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        Ok(self.runner(if spec.has_effects() {
            Err(HAS_EFFECTS.into())
        } else {
            self.real.clone().tool(spec)
        }))
    }

    fn imports(&self) -> Option<Vec<String>> {
        self.real.imports()
    }

    fn keep(&self) {
        self.real.keep();
    }
}
