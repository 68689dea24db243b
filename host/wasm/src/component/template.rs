//! Makes fresh instances of a component, and runs a call in each.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use loom_engine::{
    capacity::shortage,
    guest::{Allowance, Role},
};
use loom_manifest::{Size, Span};
use wasmtime::{
    Module, PoolConcurrencyLimitError, Result, Store,
    component::{Instance, InstancePre, Linker},
};

use super::copied_image::Startup;
use crate::{
    errors::{one_line, shortage_in},
    imports::{isolating_linker, with_memory},
    instance::{InstanceState, MemoryImage, Purpose, StopReason, TICK, Ticker},
};

/// What a script's top level may use while its image is made. If the top level needs more, it runs in every
/// instance instead, under that instance's own limits.
const TOP_LEVEL_ALLOWANCE: Allowance = Allowance { memory: Size(64 << 20), cpu: Span(2000) };

/// A component whose imports have been resolved. The interpreter of format 1 also has an image to start from.
#[derive(Clone)]
pub(super) struct InstanceTemplate {
    pub(super) pre: InstancePre<InstanceState>,
    image: Option<StartImage>,
    ticker: Ticker,
}

#[derive(Clone)]
struct StartImage {
    startup: Startup,
    memory: Arc<MemoryImage>,
}

impl InstanceTemplate {
    pub(super) fn new(pre: InstancePre<InstanceState>, ticker: Ticker) -> Self {
        Self { pre, image: None, ticker }
    }

    /// A template of the same interpreter, with the imports of `linker` and the memory that `memory` exports.
    pub(super) fn with_memory(&self, linker: &Linker<InstanceState>, memory: &Module) -> Result<Self> {
        let pre = with_memory(linker, memory)?.instantiate_pre(self.pre.component())?;
        Ok(Self::new(pre, self.ticker.clone()))
    }

    /// For the interpreter of format 1, this makes the base image. For any other component, it returns a copy.
    pub(super) async fn with_base_image(&self, allowance: Allowance) -> Result<Self, StopReason> {
        let mut template = self.clone();
        if let Some(startup) = Startup::of(self.pre.component()) {
            let memory = self
                .run_unattended(Purpose::Setup, allowance, move |store, instance| {
                    Box::pin(startup.make_base_image(store, instance))
                })
                .await?;
            template.image = Some(StartImage { startup, memory });
        }
        Ok(template)
    }

    /// A template of the same component for `role`, with the imports of `pre`.
    pub(super) async fn for_role(&self, role: Role, pre: InstancePre<InstanceState>) -> Self {
        let mut image = self.image.clone();
        if let Some(base) = &self.image {
            match self.run_top_level(base.clone(), role).await {
                Ok(memory) => image = Some(StartImage { startup: base.startup, memory }),
                Err(why) => tracing::debug!("a script's top level will run in each instance: {why}"),
            }
        }
        Self { pre, image, ticker: self.ticker.clone() }
    }

    /// Runs the script's top level in an instance whose imports all trap, and returns an image of the result.
    async fn run_top_level(&self, base: StartImage, role: Role) -> Result<Arc<MemoryImage>, String> {
        let component = self.pre.component();
        let linker = isolating_linker(component).map_err(|error| one_line(&error))?;
        let pre = linker.instantiate_pre(component).map_err(|error| one_line(&error))?;
        let isolated = Self { pre, image: None, ticker: self.ticker.clone() };
        isolated
            .run_unattended(Purpose::Setup, TOP_LEVEL_ALLOWANCE, move |store, instance| {
                Box::pin(base.startup.make_loaded_image(store, instance, base.memory, role))
            })
            .await
            .map_err(StopReason::into_message)
    }

    /// Runs `call` on a fresh instance in a fresh store.
    pub(super) async fn run<T>(
        &self,
        purpose: Purpose,
        memory: Size,
        cpu: Option<Span>,
        call: impl for<'a> FnOnce(&'a mut Store<InstanceState>, Instance) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T, StopReason> {
        loop {
            let store =
                InstanceState::new_store(self.pre.engine(), &self.ticker, purpose.clone(), memory, cpu);
            let mut store = store.map_err(|error| match shortage_in(&error) {
                Some(why) => StopReason::Starved(why),
                None => StopReason::NotStarted(one_line(&error)),
            })?;
            let result = match self.instantiate(&mut store).await {
                Ok(instance) => call(&mut store, instance).await,
                // The engine's flows and tools fit in the pool. Instances for setup, and instances that are still
                // being dropped, can fill it for a moment.
                Err(error) if error.is::<PoolConcurrencyLimitError>() => {
                    drop(store);
                    tokio::time::sleep(TICK).await;
                    continue;
                }
                Err(error) if let Some(why) = shortage_in(&error) => return Err(StopReason::Starved(why)),
                Err(error) => Err(error),
            };
            return result.map_err(|error| store.data().explain(&error));
        }
    }

    /// Like [`run`](Self::run), for a call that belongs to no execution. It waits for a shortage to pass.
    pub(super) async fn run_unattended<T>(
        &self,
        purpose: Purpose,
        allowance: Allowance,
        call: impl Clone + for<'a> FnOnce(&'a mut Store<InstanceState>, Instance) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T, StopReason> {
        loop {
            if let Purpose::TopLevel(top_level) = &purpose {
                top_level.lock().restart();
            }
            match self.run(purpose.clone(), allowance.memory, Some(allowance.cpu), call.clone()).await {
                Err(StopReason::Starved(why)) => shortage::warn(&why),
                result => return result,
            }
            tokio::time::sleep(shortage::PAUSE).await;
        }
    }

    async fn instantiate(&self, store: &mut Store<InstanceState>) -> Result<Instance> {
        let instance = self.pre.instantiate_async(&mut *store).await?;
        if let Some(StartImage { startup, memory }) = &self.image {
            startup.resume(store, instance, memory.clone()).await?;
        }
        Ok(instance)
    }
}
