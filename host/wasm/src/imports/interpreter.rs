//! The imports of Loom's own JavaScript interpreter, which `sandbox/wit/script.wit` defines.

use std::sync::Arc;

use wasmtime::{Result, StoreContextMut, component::Linker, ensure, format_err};

use crate::{
    instance::{InstanceState, MemoryImage},
    script::SECTION_INTERFACE,
};

const IMAGE_INTERFACE: &str = "loom:script/image@1.0.0";

type Context<'a> = StoreContextMut<'a, InstanceState>;

pub(super) fn add_script_to_linker(
    linker: &mut Linker<InstanceState>,
    script: Option<Arc<[u8]>>,
) -> Result<()> {
    linker.instance(SECTION_INTERFACE)?.func_wrap("read", move |_, (): ()| Ok((script.clone(),)))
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
