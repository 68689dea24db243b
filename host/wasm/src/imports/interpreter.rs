//! The imports of Loom's own JavaScript interpreter, which `sandbox/wit/script.wit` defines.

use std::sync::Arc;

use wasmtime::{Result, StoreContextMut, component::Linker, ensure, format_err};

use crate::{
    instance::{InstanceState, MemoryImage},
    script::SECTION_INTERFACE,
};

const IMAGE_INTERFACE: &str = "loom:script/image@1.0.0";
const LOADING_INTERFACE: &str = "loom:snapshot/loading@1.0.0";
const VARIABLES_INTERFACE: &str = "loom:snapshot/variables@1.0.0";

type Context<'a> = StoreContextMut<'a, InstanceState>;

pub(super) fn add_script_to_linker(
    linker: &mut Linker<InstanceState>,
    script: Option<Arc<[u8]>>,
) -> Result<()> {
    linker.instance(SECTION_INTERFACE)?.func_wrap("read", move |_, (): ()| Ok((script.clone(),)))
}

pub(super) fn add_snapshot_to_linker(linker: &mut Linker<InstanceState>) -> Result<()> {
    let mut loading = linker.instance(LOADING_INTERFACE)?;
    loading.func_wrap("begin-step", |store: Context<'_>, (number, may_read): (u32, bool)| {
        let top_level = store.data().top_level().ok_or_else(|| format_err!("no top level is running"))?;
        top_level.lock().begin_step(number, may_read);
        Ok(())
    })?;
    let mut variables = linker.instance(VARIABLES_INTERFACE)?;
    variables.func_wrap("get", |store: Context<'_>, (name,): (String,)| {
        Ok((match store.data().top_level() {
            Some(top_level) => top_level.lock().variable(name),
            None => environment(store.data()).find(|(key, _)| *key == name).map(|(_, value)| value),
        },))
    })?;
    variables.func_wrap("names", |store: Context<'_>, (): ()| {
        Ok((match store.data().top_level() {
            Some(top_level) => top_level.lock().variable_names(),
            None => environment(store.data()).map(|(name, _)| name.into()).collect(),
        },))
    })
}

/// Only an attempt at a tool has any variables.
fn environment(state: &InstanceState) -> impl Iterator<Item = (&str, String)> {
    state.attempt_if_any().into_iter().flat_map(|attempt| attempt.secrets().environment())
}

pub(super) fn add_image_to_linker(linker: &mut Linker<InstanceState>) -> Result<()> {
    let mut interface = linker.instance(IMAGE_INTERFACE)?;
    interface.func_wrap("keep", |mut store: Context<'_>, (start, pages, bytes): (u32, u32, Vec<u8>)| {
        // Otherwise any guest could make the host hold memory that no limit counts.
        ensure!(store.data().is_setup(), "an image may be kept only at start-up");
        store.data_mut().image = Some(Arc::new(MemoryImage { start, pages, bytes: bytes.into() }));
        Ok(())
    })?;
    interface.func_wrap("extent", |store: Context<'_>, (): ()| {
        let image = current_image(store.data())?;
        Ok(((image.start, image.pages),))
    })?;
    interface
        .func_wrap("bytes", |store: Context<'_>, (): ()| Ok((current_image(store.data())?.bytes.clone(),)))
}

fn current_image(state: &InstanceState) -> Result<&MemoryImage> {
    state.image.as_deref().ok_or_else(|| format_err!("the instance has no memory image"))
}
