//! Starts the interpreter of storage format 1, which pinned modules still hold. It copies an image of its memory
//! into each instance.
//!
//! The interpreter makes each image itself. It makes the base image before any of a user's code has run. Then, for
//! each role, it makes an image after the script's top level has run, provided that the top level calls no import.
//! So an image holds no secret, no time and no random byte that a script can see.
//!
//! The functions here call the interface `loom:script/startup` of `sandbox/wit/script.wit`.

use std::sync::Arc;

use loom_engine::guest::Role;
use wasmtime::{
    Result, Store,
    component::{Component, ComponentExportIndex, ComponentNamedList, Instance, Lower},
    format_err,
};

use crate::instance::{InstanceState, MemoryImage};

const STARTUP_INTERFACE: &str = "loom:script/startup@1.0.0";

/// The exports with which an interpreter makes its images and starts from them.
#[derive(Clone, Copy)]
pub(super) struct Startup {
    prepare: ComponentExportIndex,
    load: Option<ComponentExportIndex>,
    resume: Option<ComponentExportIndex>,
}

impl Startup {
    /// Returns `None` if `component` makes no images.
    pub(super) fn of(component: &Component) -> Option<Self> {
        let interface = component.get_export_index(None, STARTUP_INTERFACE)?;
        let function = |name| component.get_export_index(Some(&interface), name);
        Some(Self { prepare: function("prepare")?, load: function("load"), resume: function("resume") })
    }

    pub(super) async fn make_base_image(
        self,
        store: &mut Store<InstanceState>,
        instance: Instance,
    ) -> Result<Arc<MemoryImage>> {
        call(store, instance, Some(self.prepare), ()).await?;
        take_image(store)
    }

    /// Starts from the `base` image, runs the script's top level for `role`, and returns an image of the result.
    pub(super) async fn make_loaded_image(
        self,
        store: &mut Store<InstanceState>,
        instance: Instance,
        base: Arc<MemoryImage>,
        role: Role,
    ) -> Result<Arc<MemoryImage>> {
        store.data_mut().image = Some(base);
        call(store, instance, self.load, (role == Role::Flow,)).await?;
        take_image(store)
    }

    /// Starts from `image`. This must be the first call into a fresh instance.
    pub(super) async fn resume(
        self,
        store: &mut Store<InstanceState>,
        instance: Instance,
        image: Arc<MemoryImage>,
    ) -> Result<()> {
        store.data_mut().image = Some(image);
        call(store, instance, self.resume, ()).await
    }
}

async fn call<P: ComponentNamedList + Lower + 'static>(
    store: &mut Store<InstanceState>,
    instance: Instance,
    function: Option<ComponentExportIndex>,
    params: P,
) -> Result<()> {
    let function = function.ok_or_else(|| format_err!("`{STARTUP_INTERFACE}` lacks a function"))?;
    instance.get_typed_func::<P, ()>(&mut *store, function)?.call_async(store, params).await
}

fn take_image(store: &mut Store<InstanceState>) -> Result<Arc<MemoryImage>> {
    store.data_mut().image.take().ok_or_else(|| format_err!("the interpreter made no memory image"))
}
