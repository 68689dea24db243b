//! What fresh instances are made from, and running one.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use loom_engine::{
    capacity::shortage,
    guest::{self, Allowance},
};
use loom_manifest::{Limits, Size, Span};
use wasmtime::{
    PoolConcurrencyLimitError, Result, Store,
    component::{self, InstancePre},
};

use crate::{
    component::flatten,
    image::{self, Image},
    instance::{Instance, Role, Stopped, shortage_in},
    ticker::{TICK, Ticker},
};

/// A script whose top level needs more runs it in every instance, under that one's own limits.
const LOADING: Allowance = Allowance { memory: Size(64 << 20), cpu: Span(2000) };

pub(crate) struct Mould {
    pub(crate) pre: InstancePre<Instance>,
    image: Option<Arc<Image>>,
    ticker: Ticker,
}

impl Mould {
    pub(crate) async fn new(pre: InstancePre<Instance>, ticker: Ticker) -> Result<Self, String> {
        let (Limits { memory, cpu, .. }, mut mould) = (Limits::default(), Self { pre, image: None, ticker });
        if image::is_made_by(mould.pre.component()) {
            mould.image = Some(mould.make_image(Allowance { memory, cpu }, None).await?);
        }
        Ok(mould)
    }

    /// One of the same component for `role`, linked as `pre` is.
    pub(crate) async fn for_role(&self, role: guest::Role, pre: InstancePre<Instance>) -> Self {
        let mut image = self.image.clone();
        if let Some(first) = image.clone() {
            match self.load(first, role).await {
                Ok(loaded) => image = Some(loaded),
                Err(why) => tracing::debug!("a script's top level will run in each instance: {why}"),
            }
        }
        Self { pre, image, ticker: self.ticker.clone() }
    }

    async fn load(&self, first: Arc<Image>, role: guest::Role) -> Result<Arc<Image>, String> {
        let component = self.pre.component();
        let pre = image::isolating(component).and_then(|linker| linker.instantiate_pre(component));
        let isolated =
            Self { pre: pre.map_err(|it| flatten(&it))?, image: None, ticker: self.ticker.clone() };
        isolated.make_image(LOADING, Some((first, role))).await
    }

    /// Makes a store, runs `body` on a fresh instance in it, and explains any trap.
    pub(crate) async fn run<T>(
        &self,
        role: Role,
        memory: Size,
        cpu: Option<Span>,
        body: impl for<'a> FnOnce(&'a mut Store<Instance>, component::Instance) -> BoxFuture<'a, Result<T>>,
    ) -> Result<Result<T, Stopped>> {
        loop {
            let mut store =
                match Instance::store((self.pre.engine(), &self.ticker), role.clone(), memory, cpu) {
                    Ok(store) => store,
                    Err(error) => {
                        return shortage_in(&error).map(|why| Err(Stopped::Starved(why))).ok_or(error);
                    }
                };
            let result = match self.instantiate(&mut store).await {
                Ok(instance) => body(&mut store, instance).await,
                // The engine stays within the pool, but descriptions and dying instances add to it.
                Err(error) if error.is::<PoolConcurrencyLimitError>() => {
                    drop(store);
                    tokio::time::sleep(TICK).await;
                    continue;
                }
                Err(error) if let Some(why) = shortage_in(&error) => return Ok(Err(Stopped::Starved(why))),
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

    /// Like [`run`](Self::run), for a call that belongs to no execution. It waits out a shortage.
    pub(crate) async fn ask<T>(
        &self,
        allowance: Allowance,
        body: impl Clone
        + for<'a> FnOnce(&'a mut Store<Instance>, component::Instance) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T, String> {
        loop {
            let answer =
                self.run(Role::Describing, allowance.memory, Some(allowance.cpu), body.clone()).await;
            match answer.map_err(|error| flatten(&error))? {
                Ok(answer) => return Ok(answer),
                Err(Stopped::Starved(why)) => shortage::warn(&why),
                Err(Stopped::Exhausted(why) | Stopped::Trapped(why) | Stopped::OutOfBounds(why)) => {
                    return Err(why);
                }
            }
            tokio::time::sleep(shortage::PAUSE).await;
        }
    }

    async fn make_image(
        &self,
        allowance: Allowance,
        from: Option<(Arc<Image>, guest::Role)>,
    ) -> Result<Arc<Image>, String> {
        let component = self.pre.component().clone();
        self.ask(allowance, |store, instance| {
            Box::pin(async move { Image::make(&component, store, instance, from).await })
        })
        .await
    }
}
