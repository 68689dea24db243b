//! A script's component: the interpreter, and then the script as a custom section.
//!
//! Machine code is made and cached for the interpreter alone, so a changed script needs no
//! compiling. The section ends with its own offset, so finding it needs no parsing. Pinned modules
//! depend on this layout, and on `sandbox/wit/script.wit`.

use std::sync::Arc;

use wasmtime::{Result, component::Linker};

use crate::{SANDBOX_COMPONENT, instance::Instance};

pub(crate) const IMPORT: &str = "loom:script/section@1.0.0";
/// With its length.
const NAME: &[u8] = b"\x0bloom:script";

/// The start of a custom section whose contents are `length` bytes. Its size always takes five.
fn header(length: usize) -> Vec<u8> {
    let size = NAME.len() + length;
    let size = (0..5).map(|at| (size >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 });
    [0].into_iter().chain(size).chain(NAME.iter().copied()).collect()
}

/// The component that runs `script`.
pub fn with_interpreter(script: &[u8]) -> Vec<u8> {
    let offset = (SANDBOX_COMPONENT.len() as u32).to_le_bytes();
    [SANDBOX_COMPONENT, &header(script.len() + offset.len()), script, &offset].concat()
}

/// The interpreter and the script, if `component` is made so.
pub(crate) fn split(component: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, offset) = component.split_last_chunk()?;
    let (interpreter, section) = rest.split_at_checked(u32::from_le_bytes(*offset) as usize)?;
    let length = section.len().checked_sub(header(0).len())?;
    Some((interpreter, section.strip_prefix(&*header(length + offset.len()))?))
}

pub(crate) fn add_to_linker(linker: &mut Linker<Instance>, script: Option<Arc<[u8]>>) -> Result<()> {
    linker.instance(IMPORT)?.func_wrap("read", move |_, (): ()| Ok((script.clone(),)))
}
