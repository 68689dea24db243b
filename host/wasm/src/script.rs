//! The format of a script's component: the interpreter, followed by the script in a custom section.
//!
//! Only the interpreter is compiled to machine code and cached, so a changed script needs no compiling. The section
//! ends with its own offset, so it can be found without parsing the component. Pinned modules depend on this layout,
//! and on `sandbox/wit/script.wit`.

/// The QuickJS interpreter, as a component. It runs `loom.sandbox` and most JavaScript modules.
pub const SANDBOX_COMPONENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/small-interpreter.wasm"));
/// The same interpreter with `Intl`, its data, and all of `crypto`.
static FULL_INTERPRETER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/full-interpreter.wasm"));

/// The interface through which the interpreter reads its script.
pub(crate) const SECTION_INTERFACE: &str = "loom:script/section@1.0.0";
const CUSTOM_SECTION_ID: u8 = 0;
/// The first byte is the length of the name.
const SECTION_NAME: &[u8] = b"\x0bloom:script";

/// The header of a custom section whose contents are `length` bytes long.
fn section_header(length: usize) -> Vec<u8> {
    let size = SECTION_NAME.len() + length;
    let mut header = vec![CUSTOM_SECTION_ID];
    // The size is in LEB128. It is padded to five bytes, so that every header has the same length.
    for index in 0..5 {
        let seven_bits = (size >> (7 * index)) as u8 & 0x7f;
        header.push(if index < 4 { seven_bits | 0x80 } else { seven_bits });
    }
    header.extend(SECTION_NAME);
    header
}

/// Makes the component that runs `script`.
pub fn with_interpreter(script: &[u8], needs_full_interpreter: bool) -> Vec<u8> {
    let interpreter = if needs_full_interpreter { FULL_INTERPRETER } else { SANDBOX_COMPONENT };
    let offset = (interpreter.len() as u32).to_le_bytes();
    [interpreter, &section_header(script.len() + offset.len()), script, &offset].concat()
}

/// The two parts of a component that [`with_interpreter`] made.
pub(crate) struct ScriptComponent<'a> {
    pub(crate) interpreter: &'a [u8],
    pub(crate) script: &'a [u8],
}

/// Returns `None` for any other kind of component.
pub(crate) fn split(component: &[u8]) -> Option<ScriptComponent<'_>> {
    let (rest, offset) = component.split_last_chunk()?;
    let (interpreter, section) = rest.split_at_checked(u32::from_le_bytes(*offset) as usize)?;
    let script_length = section.len().checked_sub(section_header(0).len())?;
    let script = section.strip_prefix(&*section_header(script_length + offset.len()))?;
    Some(ScriptComponent { interpreter, script })
}
