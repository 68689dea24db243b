//! `loom.sandbox`: untrusted scripts on the embedded QuickJS component.
//!
//! Every limit is applied here, outside the interpreter, to a store that has no grants.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use loom_egress::{Broker, Grant, GrantedCall};
use loom_engine::{
    attempt::{Report, Runner, ToolCall},
    tools::{Provider, ToolDescription, ToolProvider},
};
use loom_journal::{Failure, Json, code};
use loom_manifest::{Size, Span, ToolKind, ToolSpec};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::sync::OnceCell;

use crate::{
    compiler::WasmCompiler,
    component::Linked,
    instance::Stopped,
    shape::{self, Shape},
};

/// The QuickJS component behind `loom.sandbox`.
pub const SANDBOX_COMPONENT: &[u8] = include_bytes!(env!("LOOM_SANDBOX"));

const WALL_CLOCK: Span = Span(10_000);
const MEMORY: Size = Size(64 << 20);
const OUTPUT: usize = 1 << 20;

/// The provider of `loom.sandbox`.
pub(crate) struct Sandbox {
    compiler: Arc<WasmCompiler>,
    /// The component is compiled when the first script runs.
    component: OnceCell<Arc<Linked>>,
}

impl Sandbox {
    pub(crate) fn new(compiler: Arc<WasmCompiler>) -> Self {
        Self { compiler, component: OnceCell::new() }
    }
}

impl Provider for Sandbox {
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
impl ToolProvider for Sandbox {
    async fn prepare(&self, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let link = || self.compiler.link_embedded(SANDBOX_COMPONENT);
        let component = self.component.get_or_try_init(link).await?.clone();
        // The manifest lets this tool have no folder, origin or secret, so the grant is empty.
        let grant = Broker::default().grant(spec)?;
        Ok(Box::new(|call| Box::pin(run(component, grant, call))))
    }

    /// The sandbox is built in, so there is no need to compile it in order to find out.
    async fn missing_for(&self, _: &Arc<ToolSpec>) -> Option<String> {
        None
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Request<'a> {
    #[expect(dead_code, reason = "only checked here; the component reads it")]
    script: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(default)]
    limits: Asked,
    output_shape: Option<Shape>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Asked {
    wall_clock_ms: Option<u64>,
    memory_bytes: Option<u64>,
}

fn typed(code: &str, message: String, data: serde_json::Value) -> Report {
    Report::Failed(Failure { data: Some(Json::of(&data)), ..Failure::permanent(code, message) })
}

fn exceeded(kind: &str, message: String) -> Report {
    typed("limitExceeded", message, json!({"kind": kind}))
}

async fn run(component: Arc<Linked>, grant: Grant, call: Arc<ToolCall>) -> Report {
    let request = match serde_json::from_str::<Request<'_>>(call.input.text()) {
        Ok(request) => request,
        Err(why) => {
            let message =
                format!("loom.sandbox takes {{\"script\", \"input\", \"limits\", \"outputShape\"}}: {why}");
            return Report::Unusable(Failure::permanent(code::INVALID, message));
        }
    };
    let time = Span(
        call.spec
            .policy
            .timeout
            .unwrap_or(WALL_CLOCK)
            .0
            .min(request.limits.wall_clock_ms.unwrap_or(u64::MAX)),
    );
    let memory =
        Size(call.spec.memory.unwrap_or(MEMORY).0.min(request.limits.memory_bytes.unwrap_or(u64::MAX)));
    // Its text is held twice before it is even parsed, and no rewrite of the script can shrink it.
    let (bytes, limit) = (request.input.map_or(0, |input| input.get().len() as u64), memory.0 / 4);
    if bytes > limit {
        let message = format!(
            "the script's input is {bytes} bytes, over the limit of {limit}, a quarter of its memory"
        );
        return typed("inputTooLarge", message, json!({"bytes": bytes, "limit": limit}));
    }
    let (expected, attempt) = (request.output_shape, GrantedCall::new(call.clone(), grant));

    match tokio::time::timeout(Duration::from_millis(time.0), component.attempt(attempt, memory)).await {
        Err(_) => exceeded("wallClock", format!("the script ran for over {time}")),
        Ok(Err(Stopped::Exhausted(why))) => exceeded("memory", format!("the script stopped: {why}")),
        // The interpreter's own stack lies at the bottom of its memory, and it has run off that.
        Ok(Err(Stopped::OutOfBounds(_))) => {
            exceeded("memory", "the script stopped: it ran out of stack".into())
        }
        Ok(Err(Stopped::Starved(why))) => call.report_shortage(&why),
        Ok(Err(Stopped::Trapped(why))) => Report::Interrupted(Failure::permanent(code::TRAP, why)),
        Ok(Ok(Report::Output(output))) if output.text().len() > OUTPUT => exceeded(
            "output",
            format!("the script's output is {} bytes, over the limit of {OUTPUT}", output.text().len()),
        ),
        Ok(Ok(Report::Output(output))) if output.depth_over(call.limits.nesting).is_some() => {
            exceeded("output", format!("the script's output nests over {} deep", call.limits.nesting))
        }
        Ok(Ok(Report::Output(output)))
            if expected.as_ref().is_some_and(|shape| !shape.fits(&output.raw())) =>
        {
            let observed = shape::of(&output.raw(), 4);
            let message = format!("the script's output has the shape {observed}, not {}", json!(expected));
            typed("shapeMismatch", message, json!({"expected": expected, "observed": observed}))
        }
        Ok(Ok(report)) => report,
    }
}
