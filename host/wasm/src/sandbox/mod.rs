//! `loom.sandbox`, which runs untrusted scripts on the embedded QuickJS component.
//!
//! A script's instance is granted no folder, origin or secret. The host applies every limit from outside the
//! interpreter, so the limits hold even if a script takes over the interpreter.

mod shape;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_egress::{Broker, GrantedCall};
use loom_engine::{
    attempt::{Report, Runner, ToolCall},
    tools::{AttemptProvider, Provider, ToolDescription},
};
use loom_journal::{Failure, Json, code};
use loom_manifest::{Size, Span, ToolKind, ToolSpec};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use shape::Shape;
use tokio::sync::OnceCell;

use crate::{
    compiler::WasmCompiler, component::LinkedComponent, instance::StopReason, script::SANDBOX_COMPONENT,
};

const DEFAULT_WALL_CLOCK: Span = Span(10_000);
const DEFAULT_MEMORY: Size = Size(64 << 20);
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// How many levels of an output's shape a `shapeMismatch` failure describes.
const DESCRIBED_DEPTH: u8 = 4;

/// The provider of `loom.sandbox`.
pub(crate) struct SandboxTool {
    compiler: Arc<WasmCompiler>,
    /// The component is compiled when the first script runs.
    component: OnceCell<Arc<LinkedComponent>>,
}

impl SandboxTool {
    pub(crate) fn new(compiler: Arc<WasmCompiler>) -> Self {
        Self { compiler, component: OnceCell::new() }
    }
}

impl Provider for SandboxTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Sandbox)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        Some(ToolDescription::new(
            "Runs JavaScript, with no network, files or modules. `script` is the body of an async function that \
             sees `input`, and what it returns is the result.",
            &["script"],
            json!({"script": {"type": "string"}, "input": {"description": "any JSON value"}}),
        ))
    }
}

#[async_trait]
impl AttemptProvider for SandboxTool {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let link = || self.compiler.link_and_keep(SANDBOX_COMPONENT);
        let component = self.component.get_or_try_init(link).await?.clone();
        // The manifest lets this tool have no folder, origin or secret, so the grant is empty.
        let grant = Broker::default().grant(spec)?;
        Ok(Box::new(|call| Box::pin(run(component, GrantedCall::new(call, grant)))))
    }

    /// The sandbox is built in, so this host lacks nothing for it. The default method would compile it to find that out.
    async fn missing_for(&self, _: &Arc<ToolSpec>) -> Option<String> {
        None
    }
}

/// The input of a `loom.sandbox` step.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Request<'a> {
    #[expect(dead_code, reason = "the host only checks that it is there, and the component reads it")]
    script: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(default)]
    limits: RequestedLimits,
    output_shape: Option<Shape>,
}

/// A step may lower the tool's limits, but not raise them.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RequestedLimits {
    wall_clock_ms: Option<u64>,
    memory_bytes: Option<u64>,
}

fn failed(code: &str, message: String, data: serde_json::Value) -> Report {
    Report::Failed(Failure { data: Some(Json::of(&data)), ..Failure::permanent(code, message) })
}

fn limit_exceeded(kind: &str, message: String) -> Report {
    failed("limitExceeded", message, json!({"kind": kind}))
}

async fn run(component: Arc<LinkedComponent>, attempt: GrantedCall) -> Report {
    let call = attempt.call.clone();
    let request = match serde_json::from_str::<Request<'_>>(call.input.text()) {
        Ok(request) => request,
        Err(why) => {
            let message =
                format!("loom.sandbox takes {{\"script\", \"input\", \"limits\", \"outputShape\"}}: {why}");
            return Report::Unusable(Failure::permanent(code::INVALID, message));
        }
    };
    let tool_time = call.spec.policy.timeout.unwrap_or(DEFAULT_WALL_CLOCK);
    let time = Span(tool_time.0.min(request.limits.wall_clock_ms.unwrap_or(u64::MAX)));
    let tool_memory = call.spec.memory.unwrap_or(DEFAULT_MEMORY);
    let memory = Size(tool_memory.0.min(request.limits.memory_bytes.unwrap_or(u64::MAX)));

    // The interpreter holds the input's text twice before it has even parsed it. A large input gets a failure of
    // its own, because no change to the script could make it fit.
    let bytes = request.input.map_or(0, |input| input.get().len() as u64);
    let limit = memory.0 / 4;
    if bytes > limit {
        let message = format!(
            "the script's input is {bytes} bytes, over the limit of {limit}, a quarter of its memory"
        );
        return failed("inputTooLarge", message, json!({"bytes": bytes, "limit": limit}));
    }

    let running = component.call_tool(attempt, memory);
    let Ok(result) = tokio::time::timeout(Duration::from_millis(time.0), running).await else {
        return limit_exceeded("wallClock", format!("the script ran for over {time}"));
    };
    match result {
        Ok(Report::Output(output)) => check_output(&call, output, request.output_shape),
        Ok(report) => report,
        Err(StopReason::Exhausted(why)) => limit_exceeded("memory", format!("the script stopped: {why}")),
        // The interpreter keeps its own stack at the bottom of its memory, so this trap is a stack overflow.
        Err(StopReason::OutOfBounds(_)) => {
            limit_exceeded("memory", "the script stopped: it ran out of stack".into())
        }
        Err(reason) => reason.into_report(&call),
    }
}

fn check_output(call: &ToolCall, output: Json, expected_shape: Option<Shape>) -> Report {
    let bytes = output.text().len();
    if bytes > MAX_OUTPUT_BYTES {
        return limit_exceeded(
            "output",
            format!("the script's output is {bytes} bytes, over the limit of {MAX_OUTPUT_BYTES}"),
        );
    }
    if output.depth_over(call.limits.nesting).is_some() {
        return limit_exceeded(
            "output",
            format!("the script's output nests over {} deep", call.limits.nesting),
        );
    }
    if let Some(expected) = expected_shape
        && !expected.fits(&output.raw())
    {
        let observed = shape::of(&output.raw(), DESCRIBED_DEPTH);
        let message = format!("the script's output has the shape {observed}, not {}", json!(expected));
        return failed("shapeMismatch", message, json!({"expected": expected, "observed": observed}));
    }
    Report::Output(output)
}
