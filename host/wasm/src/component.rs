//! A compiled and linked component, and how each role runs it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, Either};
use loom_egress::{Broker, GrantedCall};
use loom_engine::{
    attempt::{Report, Runner},
    guest::{self, Allowance, Exit, Module, SyscallChannel},
};
use loom_journal::{Failure, FailureKind, Json, code};
use loom_manifest::{Size, ToolSpec};
use wasmtime::{Error, Result, component::Linker};

use crate::{
    bindings::{
        exports::loom::kernel::{flow, tool},
        json, lift_ending,
    },
    cache::Compiled,
    instance::{Instance, Role, Stopped},
    mould::Mould,
    ticker::Ticker,
};

pub(crate) struct Linked {
    flow: Option<Arc<(Mould, flow::GuestIndices)>>,
    tool: Option<(Mould, tool::GuestIndices)>,
    /// For `describe`, which has no log to take a clock from, and so is linked as a tool is.
    real: Mould,
    broker: Arc<Broker>,
    compiled: Arc<Compiled>,
}

#[derive(Clone)]
pub(crate) struct Linkers {
    pub(crate) flow: Linker<Instance>,
    pub(crate) tool: Linker<Instance>,
    pub(crate) ticker: Ticker,
}

/// One line, with every cause.
pub(crate) fn flatten(error: &Error) -> String {
    format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Linked {
    /// An error finishes the sentence "the file …".
    pub(crate) async fn new(
        compiled: Arc<Compiled>,
        linkers: &Linkers,
        broker: Arc<Broker>,
    ) -> Result<Self, String> {
        let component = &compiled.component;
        let exports = |name| component.get_export_index(None, name).is_some();
        let (has_flow, has_tool) = (exports("loom:kernel/flow@1.0.0"), exports("loom:kernel/tool@1.0.0"));
        if !has_flow && !has_tool {
            let kind = component.component_type();
            let names: Vec<_> = kind.exports(component.engine()).map(|(name, _)| name).take(4).collect();
            return Err(format!(
                "is a component of another world: it exports {}, not `loom:kernel/flow@1.0.0` or `tool`; \
                 build it for the world `flows`, `tools` or `app` in loom.wit",
                if names.is_empty() { "nothing".into() } else { format!("`{}`", names.join("`, `")) }
            ));
        }
        let link = |linker: &Linker<Instance>| {
            linker.instantiate_pre(component).map_err(|error| {
                let cause = flatten(&error);
                format!(
                    "needs an import that Loom does not provide ({cause}); use only loom.wit and WASI 0.2"
                )
            })
        };
        let misfit =
            |error| format!("has exports that do not match loom.wit ({}); rebuild it", flatten(&error));
        let (mut flow, mut tool) = (None, None);
        let real = Mould::new(link(&linkers.tool)?, linkers.ticker.clone()).await;
        let real = real.map_err(|why| format!("fails to start: {why}"))?;
        if has_flow {
            let pre = link(&linkers.flow)?;
            let indices = flow::GuestIndices::new(&pre).map_err(misfit)?;
            flow = Some(Arc::new((real.for_role(guest::Role::Flow, pre).await, indices)));
        }
        if has_tool {
            let indices = tool::GuestIndices::new(&real.pre).map_err(misfit)?;
            tool = Some((real.for_role(guest::Role::Tool, real.pre.clone()).await, indices));
        }
        Ok(Self { flow, tool, real, broker, compiled })
    }

    /// Runs one attempt at a tool in a fresh store. Nothing leaves it unscrubbed.
    pub(crate) async fn attempt(&self, attempt: GrantedCall, memory: Size) -> Result<Report, Stopped> {
        let (mould, indices) =
            self.tool.as_ref().ok_or_else(|| Stopped::Trapped("the module holds no tool".into()))?;
        let (role, indices) = (Role::Tool(attempt.clone()), indices.clone());
        let ended = mould.run(role, memory, None, move |store, instance| {
            Box::pin(async move {
                let call = &attempt.call;
                let tool = indices.load(&mut *store, &instance)?;
                match tool.call_call(&mut *store, &call.spec.export, &call.input.text().into()).await? {
                    Ok(output) => {
                        let output = json("the tool's output", &attempt.secrets().scrub(output))?;
                        store.data().output.finish_with(&output);
                        Ok(Report::Output(output))
                    }
                    Err(mut failure) => {
                        failure.code = attempt.secrets().scrub(failure.code);
                        failure.message = attempt.secrets().scrub(failure.message);
                        failure.data = failure.data.map(|data| attempt.secrets().scrub(data));
                        failure.lift().map(Report::Failed)
                    }
                }
            })
        });
        let unstarted = |error| Failure::new(FailureKind::Transient, code::INVALID, flatten(&error));
        ended.await.unwrap_or_else(|error| Ok(Report::Interrupted(unstarted(error))))
    }
}

#[async_trait]
impl Module for Linked {
    async fn describe(&self, role: guest::Role, allowance: Allowance) -> Result<Option<String>, String> {
        let indices = match (role, &self.flow, &self.tool) {
            (guest::Role::Flow, Some(flow), _) => Either::Left(flow.1.clone()),
            (guest::Role::Tool, _, Some(tool)) => Either::Right(tool.1.clone()),
            _ => return Ok(None),
        };
        let described = self.real.ask(allowance, move |store, instance| {
            Box::pin(async move {
                match indices {
                    Either::Left(flow) => flow.load(&mut *store, &instance)?.call_describe(store).await,
                    Either::Right(tool) => tool.load(&mut *store, &instance)?.call_describe(store).await,
                }
            })
        });
        described.await.map(Some)
    }

    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        port: SyscallChannel,
    ) -> BoxFuture<'static, Exit> {
        let flow = self.flow.clone();
        Box::pin(async move {
            let Some((mould, indices)) = flow.as_deref() else {
                return Exit::Trapped("the module holds no flow".into());
            };
            let indices = indices.clone();
            let ended =
                mould.run(Role::Flow(port), allowance.memory, Some(allowance.cpu), move |store, instance| {
                    Box::pin(async move {
                        let flow = indices.load(&mut *store, &instance)?;
                        lift_ending(flow.call_run(store, &export, &input.text().into()).await?)
                    })
                });
            match ended.await {
                Ok(Ok(ending)) => Exit::Returned(ending),
                Ok(Err(Stopped::Trapped(why) | Stopped::OutOfBounds(why))) => Exit::Trapped(why),
                Ok(Err(Stopped::Exhausted(why))) => Exit::OverLimit(why),
                Ok(Err(Stopped::Starved(why))) => Exit::Shortage(why),
                Err(error) => Exit::OverLimit(flatten(&error)),
            }
        })
    }

    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        crate::folders::check_before_attempt(spec)?;
        let grant = self.broker.grant(spec)?;
        Ok(Box::new(|call| {
            Box::pin(async move {
                let memory = call.spec.memory.unwrap_or(call.limits.memory);
                let attempt = GrantedCall::new(call.clone(), grant);
                let ended = self.attempt(attempt, memory).await;
                if call.has_writable_folder()
                    && let Err(why) = crate::folders::sync(&call).await
                {
                    return Report::Interrupted(Failure::new(FailureKind::Unknown, code::INTERRUPTED, why));
                }
                ended.unwrap_or_else(|stopped| match stopped {
                    Stopped::Starved(why) => call.report_shortage(&why),
                    Stopped::Exhausted(why) => Report::Interrupted(Failure::permanent(code::LIMIT, why)),
                    Stopped::Trapped(why) | Stopped::OutOfBounds(why) => {
                        Report::Interrupted(Failure::permanent(code::TRAP, why))
                    }
                })
            })
        }))
    }

    fn imports(&self) -> Option<Vec<String>> {
        let (component, kind) = (self.real.pre.component(), self.real.pre.component().component_type());
        let imports: Vec<String> = kind.imports(component.engine()).map(|(name, _)| name.into()).collect();
        // componentize-py leaves this export in all that it builds.
        let is_python = component.get_export_index(None, "exports").is_some();
        (!is_python && !imports.iter().any(|name| name == crate::script::IMPORT)).then_some(imports)
    }

    fn keep(&self) {
        self.compiled.keep();
    }
}
