//! Starting the interpreter from a copy of its memory, in place of setting it up and parsing its script.
//!
//! The interpreter makes the copy itself: first before any of a user's code has run, and then for each
//! role after the script's top level, if that calls no import. So a copy holds no secret, no time and no
//! random byte that a script can see. `sandbox/wit/script.wit` has the calls.

use std::sync::Arc;

use loom_engine::guest::Role;
use wasmtime::{
    Result, Store, StoreContextMut,
    component::{self, Component, ComponentExportIndex, ComponentNamedList, Linker, Lower},
    format_err,
};

use crate::instance::Instance;

const IMPORT: &str = "loom:script/image@1.0.0";
const EXPORT: &str = "loom:script/startup@1.0.0";

pub(crate) struct Image {
    /// Where it belongs, and the size of the memory.
    extent: (u32, u32),
    bytes: Arc<[u8]>,
    resume: Option<ComponentExportIndex>,
}

pub(crate) fn add_to_linker(linker: &mut Linker<Instance>) -> Result<()> {
    type Context<'a> = StoreContextMut<'a, Instance>;
    let held =
        |store: &Context<'_>| store.data().image.clone().ok_or_else(|| format_err!("there is no image"));
    let mut image = linker.instance(IMPORT)?;
    image.func_wrap("keep", |mut store: Context<'_>, (start, pages, bytes): (u32, u32, Vec<u8>)| {
        // Only while it is being made, or any guest could hold memory that no limit counts.
        wasmtime::ensure!(store.data().is_describing(), "an image may be kept only at start-up");
        store.data_mut().image =
            Some(Arc::new(Image { extent: (start, pages), bytes: bytes.into(), resume: None }));
        Ok(())
    })?;
    image.func_wrap("extent", move |store, (): ()| held(&store).map(|it| (it.extent,)))?;
    image.func_wrap("bytes", move |store, (): ()| held(&store).map(|it| (it.bytes.clone(),)))
}

fn export(component: &Component, name: &str) -> Option<ComponentExportIndex> {
    component.get_export_index(Some(&component.get_export_index(None, EXPORT)?), name)
}

pub(crate) fn is_made_by(component: &Component) -> bool {
    export(component, "prepare").is_some()
}

/// A linker in which every import traps but those for images.
pub(crate) fn isolating(component: &Component) -> Result<Linker<Instance>> {
    let mut linker = Linker::new(component.engine());
    linker.define_unknown_imports_as_traps(component)?;
    add_to_linker(linker.allow_shadowing(true)).map(|()| linker)
}

async fn call<P: ComponentNamedList + Lower + 'static>(
    store: &mut Store<Instance>,
    instance: component::Instance,
    function: Option<ComponentExportIndex>,
    params: P,
) -> Result<()> {
    let function = function.ok_or_else(|| format_err!("`{EXPORT}` lacks a function"))?;
    instance.get_typed_func::<P, ()>(&mut *store, function)?.call_async(store, params).await
}

impl Image {
    /// The first image, or from that one the image for a role.
    pub(crate) async fn make(
        component: &Component,
        store: &mut Store<Instance>,
        instance: component::Instance,
        from: Option<(Arc<Self>, Role)>,
    ) -> Result<Arc<Self>> {
        match from {
            None => call(store, instance, export(component, "prepare"), ()).await?,
            Some((first, role)) => {
                store.data_mut().image = Some(first);
                call(store, instance, export(component, "load"), (matches!(role, Role::Flow),)).await?
            }
        }
        let made = store.data_mut().image.take().ok_or_else(|| format_err!("it kept no image"))?;
        Ok(Arc::new(Self {
            extent: made.extent,
            bytes: made.bytes.clone(),
            resume: export(component, "resume"),
        }))
    }

    /// It must be the first call of a fresh instance.
    pub(crate) async fn resume(
        self: &Arc<Self>,
        store: &mut Store<Instance>,
        instance: component::Instance,
    ) -> Result<()> {
        store.data_mut().image = Some(self.clone());
        call(store, instance, self.resume, ()).await
    }
}
