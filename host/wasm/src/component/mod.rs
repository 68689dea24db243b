//! A component that has been compiled and linked. This is the engine's [`Module`].
//!
//! Each call into a component runs in a fresh instance, so nothing carries over from one call to the next. Whatever
//! a tool returns is scrubbed of its secrets before it leaves this module.

mod copied_image;
mod growth;
mod snapshots;
mod starts;
mod template;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use growth::Growth;
use loom_egress::{Broker, GrantedCall};
use loom_engine::{
    attempt::{Report, Runner},
    guest::{Allowance, Exit, Module, Role, SyscallChannel},
};
use loom_journal::{Failure, FailureKind, Json, code};
use loom_manifest::{Limits, Size, ToolSpec};
use starts::Starts;
use wasmtime::{
    Result, Store,
    component::{Component, Instance},
    format_err,
};

use crate::{
    cache::CompiledCode,
    errors::one_line,
    folders,
    imports::{
        Linkers,
        bindings::{
            exports::loom::kernel::{flow, tool},
            lift_ending, parse_json,
        },
    },
    instance::{InstanceState, Purpose, StopReason, Ticker},
    memory::{Contents, PYTHON_INTERFACE},
    script,
};

const FLOW_INTERFACE: &str = "loom:kernel/flow@1.0.0";
const TOOL_INTERFACE: &str = "loom:kernel/tool@1.0.0";

pub(crate) struct LinkedComponent {
    flow: Option<flow::GuestIndices>,
    tool: Option<tool::GuestIndices>,
    starts: Arc<Starts>,
    tool_instances: Growth,
    broker: Arc<Broker>,
    code: Arc<CompiledCode>,
}

/// What a top level may use if the engine has not yet called `describe` with its own allowance.
fn default_allowance() -> Allowance {
    let limits = Limits::default();
    Allowance { memory: limits.memory, cpu: limits.cpu }
}

impl LinkedComponent {
    /// `memory` is the module that an interpreter imports its memory from. An error finishes the sentence "the file …".
    pub(crate) fn new(
        code: Arc<CompiledCode>,
        memory: Option<&wasmtime::Module>,
        linkers: &Linkers,
        ticker: &Ticker,
        broker: Arc<Broker>,
    ) -> Result<Self, String> {
        let component = &code.component;
        let has_flow = component.get_export_index(None, FLOW_INTERFACE).is_some();
        let has_tool = component.get_export_index(None, TOOL_INTERFACE).is_some();
        if !has_flow && !has_tool {
            return Err(wrong_world(component));
        }
        let starts = Arc::new(Starts::new(component, memory, linkers, ticker)?);
        let wrong_exports =
            |error| format!("has exports that do not match loom.wit ({}); rebuild it", one_line(&error));
        let flow = has_flow.then(|| flow::GuestIndices::new(&starts.as_flow.pre));
        let flow = flow.transpose().map_err(wrong_exports)?;
        let tool = has_tool.then(|| tool::GuestIndices::new(&starts.as_tool.pre));
        let tool = tool.transpose().map_err(wrong_exports)?;
        Ok(Self { flow, tool, starts, tool_instances: Growth::default(), broker, code })
    }

    /// Calls the tool in a fresh instance that may use this much `memory`.
    pub(crate) async fn call_tool(&self, attempt: GrantedCall, memory: Size) -> Result<Report, StopReason> {
        let Some(indices) = self.tool.clone() else {
            return Err(StopReason::Trapped("the module holds no tool".into()));
        };
        let shared = self.starts.templates(Role::Tool, default_allowance()).await?;
        let own = self.starts.for_attempt(&attempt).await?;
        let purpose = Purpose::Tool(attempt.clone());
        let (_counted, turn) = self.tool_instances.add().await;
        own.as_ref()
            .unwrap_or(&shared.call)
            .run(purpose, memory, None, move |store, instance| {
                drop(turn);
                Box::pin(call_tool_export(store, instance, indices, attempt))
            })
            .await
    }

    /// Lets a Python base component load a project's `files`, and returns its memory afterwards.
    pub(crate) async fn load_project(&self, files: Arc<[u8]>) -> Result<Contents, String> {
        // The build is the user's own command, so only the size of a memory limits it.
        let allowance = Allowance { memory: Size(4 << 30), cpu: loom_manifest::Span(u64::MAX) };
        let loading =
            self.starts.as_tool.run_unattended(Purpose::Setup, allowance, move |store, instance| {
                Box::pin(call_load_export(store, instance, files))
            });
        loading.await.map_err(StopReason::into_message)?
    }

    /// Runs one whole attempt: it calls the tool, and then syncs the tool's folders.
    async fn run_attempt(self: Arc<Self>, attempt: GrantedCall) -> Report {
        let call = attempt.call.clone();
        let result = self.call_tool(attempt, call.spec.memory.unwrap_or(call.limits.memory)).await;
        if call.has_writable_folder()
            && let Err(why) = folders::sync(&call).await
        {
            return Report::Interrupted(Failure::new(FailureKind::Unknown, code::INTERRUPTED, why));
        }
        result.unwrap_or_else(|reason| reason.into_report(&call))
    }
}

fn wrong_world(component: &Component) -> String {
    let component_type = component.component_type();
    let names: Vec<_> = component_type.exports(component.engine()).map(|(name, _)| name).take(4).collect();
    let exports = if names.is_empty() { "nothing".into() } else { format!("`{}`", names.join("`, `")) };
    format!(
        "is a component of another world: it exports {exports}, not `{FLOW_INTERFACE}` or `tool`; \
         build it for the world `flows`, `tools` or `app` in loom.wit"
    )
}

async fn call_load_export(
    store: &mut Store<InstanceState>,
    instance: Instance,
    files: Arc<[u8]>,
) -> Result<Result<Contents, String>> {
    let interface = instance.get_export_index(&mut *store, None, PYTHON_INTERFACE);
    let load = instance.get_export_index(&mut *store, interface.as_ref(), "load");
    let load = load.ok_or_else(|| format_err!("`{PYTHON_INTERFACE}` lacks `load`"))?;
    let load = instance.get_typed_func::<(&[u8],), (Result<(), String>,)>(&mut *store, load)?;
    match load.call_async(&mut *store, (&files,)).await? {
        (Ok(()),) => snapshots::read_memory(store, instance).await.map(Ok),
        (Err(problem),) => Ok(Err(problem)),
    }
}

async fn call_tool_export(
    store: &mut Store<InstanceState>,
    instance: Instance,
    indices: tool::GuestIndices,
    attempt: GrantedCall,
) -> Result<Report> {
    let call = &attempt.call;
    let secrets = attempt.secrets();
    let tool = indices.load(&mut *store, &instance)?;
    match tool.call_call(&mut *store, &call.spec.export, &call.input.text().into()).await? {
        Ok(output) => {
            let output = parse_json("the tool's output", &secrets.scrub(output))?;
            store.data().output.finish_with(&output);
            Ok(Report::Output(output))
        }
        Err(mut failure) => {
            failure.code = secrets.scrub(failure.code);
            failure.message = secrets.scrub(failure.message);
            failure.data = failure.data.map(|data| secrets.scrub(data));
            failure.lift().map(Report::Failed)
        }
    }
}

#[async_trait]
impl Module for LinkedComponent {
    async fn describe(&self, role: Role, allowance: Allowance) -> Result<Option<String>, String> {
        let template =
            &self.starts.templates(role, allowance).await.map_err(StopReason::into_message)?.describe;
        let description = match role {
            Role::Flow => {
                let Some(indices) = self.flow.clone() else { return Ok(None) };
                let describing =
                    template.run_unattended(Purpose::Setup, allowance, move |store, instance| {
                        Box::pin(
                            async move { indices.load(&mut *store, &instance)?.call_describe(store).await },
                        )
                    });
                describing.await
            }
            Role::Tool => {
                let Some(indices) = self.tool.clone() else { return Ok(None) };
                let describing =
                    template.run_unattended(Purpose::Setup, allowance, move |store, instance| {
                        Box::pin(
                            async move { indices.load(&mut *store, &instance)?.call_describe(store).await },
                        )
                    });
                describing.await
            }
        };
        description.map(Some).map_err(StopReason::into_message)
    }

    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        channel: SyscallChannel,
    ) -> BoxFuture<'static, Exit> {
        let indices = self.flow.clone();
        let starts = self.starts.clone();
        Box::pin(async move {
            let Some(indices) = indices else { return Exit::Trapped("the module holds no flow".into()) };
            let template = match starts.templates(Role::Flow, allowance).await {
                Ok(templates) => &templates.call,
                Err(reason) => return reason.into_exit(),
            };
            let purpose = Purpose::Flow(channel);
            let running =
                template.run(purpose, allowance.memory, Some(allowance.cpu), move |store, instance| {
                    Box::pin(async move {
                        let flow = indices.load(&mut *store, &instance)?;
                        lift_ending(flow.call_run(store, &export, &input.text().into()).await?)
                    })
                });
            running.await.map_or_else(StopReason::into_exit, Exit::Returned)
        })
    }

    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        folders::check_before_attempt(spec)?;
        let grant = self.broker.grant(spec)?;
        Ok(Box::new(|call| Box::pin(self.run_attempt(GrantedCall::new(call, grant)))))
    }

    fn imports(&self) -> Option<Vec<String>> {
        let component = &self.code.component;
        let component_type = component.component_type();
        let imports: Vec<String> =
            component_type.imports(component.engine()).map(|(name, _)| name.into()).collect();
        // componentize-py leaves this export in every component that it builds.
        let is_python = component.get_export_index(None, "exports").is_some();
        let is_javascript = imports.iter().any(|name| name == script::SECTION_INTERFACE);
        if is_python || is_javascript { None } else { Some(imports) }
    }

    fn keep(&self) {
        self.code.write_to_cache();
    }
}
