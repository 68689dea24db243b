//! A component that has been compiled and linked. This is the engine's [`Module`].
//!
//! Each call into a component runs in a fresh instance, so nothing carries over from one call to the next. Whatever
//! a tool returns is scrubbed of its secrets before it leaves this module.

mod growth;
mod startup;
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
use loom_manifest::{Size, ToolSpec};
use template::InstanceTemplate;
use wasmtime::{
    Result, Store,
    component::{Component, Instance, Linker},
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
    script,
};

const FLOW_INTERFACE: &str = "loom:kernel/flow@1.0.0";
const TOOL_INTERFACE: &str = "loom:kernel/tool@1.0.0";

pub(crate) struct LinkedComponent {
    flow: Option<Arc<Exported<flow::GuestIndices>>>,
    tool: Option<Exported<tool::GuestIndices>>,
    /// The template for `describe`. That call has no log to take a clock from, so it is linked as a tool is.
    setup: InstanceTemplate,
    tool_instances: Growth,
    broker: Arc<Broker>,
    code: Arc<CompiledCode>,
}

/// What it takes to call one of a component's exported interfaces.
struct Exported<I> {
    template: InstanceTemplate,
    indices: I,
}

impl LinkedComponent {
    /// An error finishes the sentence "the file …".
    pub(crate) async fn new(
        code: Arc<CompiledCode>,
        linkers: &Linkers,
        ticker: Ticker,
        broker: Arc<Broker>,
    ) -> Result<Self, String> {
        let component = &code.component;
        let has_flow = component.get_export_index(None, FLOW_INTERFACE).is_some();
        let has_tool = component.get_export_index(None, TOOL_INTERFACE).is_some();
        if !has_flow && !has_tool {
            return Err(wrong_world(component));
        }
        let link = |linker: &Linker<InstanceState>| {
            linker.instantiate_pre(component).map_err(|error| {
                let cause = one_line(&error);
                format!(
                    "needs an import that Loom does not provide ({cause}); use only loom.wit and WASI 0.2"
                )
            })
        };
        let wrong_exports =
            |error| format!("has exports that do not match loom.wit ({}); rebuild it", one_line(&error));

        let setup = InstanceTemplate::new(link(&linkers.tool)?, ticker).await;
        let setup = setup.map_err(|why| format!("fails to start: {why}"))?;
        let mut flow = None;
        if has_flow {
            let pre = link(&linkers.flow)?;
            let indices = flow::GuestIndices::new(&pre).map_err(wrong_exports)?;
            flow = Some(Arc::new(Exported { template: setup.for_role(Role::Flow, pre).await, indices }));
        }
        let mut tool = None;
        if has_tool {
            let indices = tool::GuestIndices::new(&setup.pre).map_err(wrong_exports)?;
            tool = Some(Exported { template: setup.for_role(Role::Tool, setup.pre.clone()).await, indices });
        }
        Ok(Self { flow, tool, setup, tool_instances: Growth::default(), broker, code })
    }

    /// Calls the tool in a fresh instance that may use this much `memory`.
    pub(crate) async fn call_tool(&self, attempt: GrantedCall, memory: Size) -> Result<Report, StopReason> {
        let Some(tool) = &self.tool else {
            return Err(StopReason::Trapped("the module holds no tool".into()));
        };
        let indices = tool.indices.clone();
        let purpose = Purpose::Tool(attempt.clone());
        let (_counted, turn) = self.tool_instances.add().await;
        tool.template
            .run(purpose, memory, None, move |store, instance| {
                drop(turn);
                Box::pin(call_tool_export(store, instance, indices, attempt))
            })
            .await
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
        let description = match role {
            Role::Flow => {
                let Some(flow) = &self.flow else { return Ok(None) };
                let indices = flow.indices.clone();
                let describing = self.setup.run_setup(allowance, move |store, instance| {
                    Box::pin(async move { indices.load(&mut *store, &instance)?.call_describe(store).await })
                });
                describing.await?
            }
            Role::Tool => {
                let Some(tool) = &self.tool else { return Ok(None) };
                let indices = tool.indices.clone();
                let describing = self.setup.run_setup(allowance, move |store, instance| {
                    Box::pin(async move { indices.load(&mut *store, &instance)?.call_describe(store).await })
                });
                describing.await?
            }
        };
        Ok(Some(description))
    }

    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        channel: SyscallChannel,
    ) -> BoxFuture<'static, Exit> {
        let flow = self.flow.clone();
        Box::pin(async move {
            let Some(flow) = flow else { return Exit::Trapped("the module holds no flow".into()) };
            let indices = flow.indices.clone();
            let purpose = Purpose::Flow(channel);
            let running =
                flow.template.run(purpose, allowance.memory, Some(allowance.cpu), move |store, instance| {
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
