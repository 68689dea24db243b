//! A compiled and linked component, and how each role runs it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use loom_engine::{
    Limits, Module, Port, Report, Runner, Size, Span,
    guest::{self, Allowance, Exit},
    manifest::ToolSpec,
};
use loom_journal::{Failure, FailureKind, Json, code};
use wasmtime::{
    Error, PoolConcurrencyLimitError, Result, Store,
    component::{self, InstancePre, Linker},
};

use crate::{
    bindings::{
        exports::loom::kernel::{flow, tool},
        json, lift_ending,
    },
    cache::Compiled,
    egress::{Broker, Granted},
    image::{self, Image},
    instance::{Instance, Role, Stopped},
    ticker::{TICK, Ticker},
};

pub(crate) struct Linked {
    flow: Option<Arc<(Mould, flow::GuestIndices)>>,
    tool: Option<tool::GuestIndices>,
    /// Linked to real WASI: for tools, and for `describe`, which has no log to take a clock from.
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

/// What fresh instances are made from.
struct Mould {
    pre: InstancePre<Instance>,
    image: Option<Arc<Image>>,
    ticker: Ticker,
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
        let mut real = Mould { pre: link(&linkers.tool)?, image: None, ticker: linkers.ticker.clone() };
        if image::is_made_by(component) {
            real.image = Some(real.make_image().await.map_err(|why| format!("fails to start: {why}"))?);
        }
        if has_flow {
            let pre = link(&linkers.flow)?;
            let indices = flow::GuestIndices::new(&pre).map_err(misfit)?;
            flow = Some(Arc::new((
                Mould { pre, image: real.image.clone(), ticker: real.ticker.clone() },
                indices,
            )));
        }
        if has_tool {
            tool = Some(tool::GuestIndices::new(&real.pre).map_err(misfit)?);
        }
        Ok(Self { flow, tool, real, broker, compiled })
    }

    /// Runs one attempt at a tool in a fresh store. Nothing leaves it unscrubbed.
    pub(crate) async fn attempt(&self, attempt: Granted, memory: Size) -> Result<Report, Stopped> {
        let indices = self.tool.clone().ok_or_else(|| Stopped::Trapped("the module holds no tool".into()))?;
        let role = Role::Tool(attempt.clone());
        let ended = self.real.run(role, memory, None, move |store, instance| {
            Box::pin(async move {
                let (Granted { call, grant }, tool) = (attempt, indices.load(&mut *store, &instance)?);
                match tool.call_call(store, &call.export, &call.input.text().into()).await? {
                    Ok(output) => json("the tool's output", &grant.secrets.scrub(output)).map(Report::Output),
                    Err(mut failure) => {
                        failure.code = grant.secrets.scrub(failure.code);
                        failure.message = grant.secrets.scrub(failure.message);
                        failure.data = failure.data.map(|data| grant.secrets.scrub(data));
                        failure.lift().map(Report::Failed)
                    }
                }
            })
        });
        let unstarted = |error| Failure::new(FailureKind::Transient, code::INVALID, flatten(&error));
        ended.await.unwrap_or_else(|error| Ok(Report::BrokeOff(unstarted(error))))
    }
}

impl Mould {
    /// Makes a store, runs `body` on a fresh instance in it, and explains any trap.
    async fn run<T>(
        &self,
        role: Role,
        memory: Size,
        cpu: Option<Span>,
        body: impl for<'a> FnOnce(&'a mut Store<Instance>, component::Instance) -> BoxFuture<'a, Result<T>>,
    ) -> Result<Result<T, Stopped>> {
        loop {
            let mut store = Instance::store((self.pre.engine(), &self.ticker), role.clone(), memory, cpu)?;
            let result = match self.instantiate(&mut store).await {
                Ok(instance) => body(&mut store, instance).await,
                // The engine stays within the pool, but descriptions and dying instances add to it.
                Err(error) if error.is::<PoolConcurrencyLimitError>() => {
                    drop(store);
                    tokio::time::sleep(TICK).await;
                    continue;
                }
                Err(error) => Err(error),
            };
            return Ok(result.map_err(|error| store.data().explain(&error)));
        }
    }

    async fn instantiate(&self, store: &mut Store<Instance>) -> Result<component::Instance> {
        let instance = self.pre.instantiate_async(&mut *store).await?;
        if let Some(image) = &self.image {
            image.resume(store, instance).await?;
        }
        Ok(instance)
    }

    /// Like [`run`](Self::run), for a call that belongs to no execution.
    async fn ask<T>(
        &self,
        allowance: Allowance,
        body: impl for<'a> FnOnce(&'a mut Store<Instance>, component::Instance) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T, String> {
        let answer = self.run(Role::Describing, allowance.memory, Some(allowance.cpu), body).await;
        let answer = answer.map_err(|error| flatten(&error))?;
        answer.map_err(|(Stopped::Exhausted(why) | Stopped::Trapped(why) | Stopped::OutOfBounds(why))| why)
    }

    async fn make_image(&self) -> Result<Arc<Image>, String> {
        let (Limits { memory, cpu, .. }, component) = (Limits::default(), self.pre.component().clone());
        self.ask(Allowance { memory, cpu }, |store, instance| {
            Box::pin(async move { Image::make(&component, store, instance).await })
        })
        .await
    }
}

#[async_trait]
impl Module for Linked {
    async fn describe(&self, role: guest::Role, allowance: Allowance) -> Result<Option<String>, String> {
        let described = match (role, &self.flow, &self.tool) {
            (guest::Role::Flow, Some(flow), _) => {
                let indices = flow.1.clone();
                self.real
                    .ask(allowance, move |store, instance| {
                        Box::pin(
                            async move { indices.load(&mut *store, &instance)?.call_describe(store).await },
                        )
                    })
                    .await
            }
            (guest::Role::Tool, _, Some(indices)) => {
                let indices = indices.clone();
                self.real
                    .ask(allowance, move |store, instance| {
                        Box::pin(
                            async move { indices.load(&mut *store, &instance)?.call_describe(store).await },
                        )
                    })
                    .await
            }
            _ => return Ok(None),
        };
        described.map(Some)
    }

    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        port: Port,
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
                Ok(Err(Stopped::Exhausted(why))) => Exit::Exhausted(why),
                Err(error) => Exit::Exhausted(flatten(&error)),
            }
        })
    }

    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let grant = Arc::new(self.broker.grant(spec)?);
        Ok(Box::new(|call| {
            Box::pin(async move {
                let memory = call.spec.memory.unwrap_or(call.limits.memory);
                self.attempt(Granted { call, grant }, memory).await.unwrap_or_else(|stopped| match stopped {
                    Stopped::Exhausted(why) => Report::BrokeOff(Failure::permanent(code::LIMIT, why)),
                    Stopped::Trapped(why) | Stopped::OutOfBounds(why) => {
                        Report::BrokeOff(Failure::permanent(code::TRAP, why))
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
