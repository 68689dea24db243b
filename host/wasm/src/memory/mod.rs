//! Separates an interpreter's code from the contents of its memory.
//!
//! An interpreter starts fastest from a snapshot, which is its memory after a program has been loaded. Compiling a
//! new component for each snapshot would take seconds, and copying a snapshot into each instance would take
//! milliseconds. So the host [links](crate::link) the interpreter to import its memory from a core module that has no code:
//!
//! - The interpreter is compiled once, whatever its memory holds.
//! - Each snapshot becomes one such module, and wasmtime maps its data into instances copy-on-write.
//!
//! A snapshot holds no globals or tables, so an interpreter must leave those as they were when it started.

mod contents;

pub(crate) use contents::{Contents, MEMORY_EXPORT, memory_type};
use loom_journal::Fingerprint;
use wasm_encoder::{Component, ComponentSectionId, Module, RawSection, SectionId};
use wasmparser::{BinaryReader, ComponentExportSectionReader};
use wasmtime::{Result, bail};

use crate::sections::sections;

/// The interface with which the JavaScript interpreter loads its script.
pub(crate) const SCRIPT_INTERFACE: &str = "loom:snapshot/startup@1.0.0";
/// The interface with which Python loads a project during the build.
pub(crate) const PYTHON_INTERFACE: &str = "loom:python/build";

/// An interpreter, taken apart.
pub(crate) struct Parts {
    /// The component with a blank memory. It is the same for every snapshot of one interpreter.
    pub(crate) code: Vec<u8>,
    /// The fingerprint of `code`.
    pub(crate) fingerprint: Fingerprint,
    pub(crate) contents: Contents,
}

/// True if `component` is one of Loom's interpreters. A malformed component is not.
pub(crate) fn is_interpreter(component: &[u8]) -> bool {
    let sections = sections(component).unwrap_or_default();
    let readers = sections
        .iter()
        .filter(|section| section.id == ComponentSectionId::Export as u8)
        .flat_map(|section| ComponentExportSectionReader::new(BinaryReader::new(section.data, 0)));
    let mut exports = readers.flatten().flatten();
    exports.any(|export| [SCRIPT_INTERFACE, PYTHON_INTERFACE].contains(&export.name.name))
}

pub(crate) fn take_apart(interpreter: &[u8]) -> Result<Parts> {
    let all = sections(interpreter)?;
    let contents = Contents::of_module(all[find_memory_owner(&all)?].data)?;
    let code = with_contents(interpreter, &Contents::blank())?;
    Ok(Parts { fingerprint: Fingerprint::of(&code), code, contents })
}

/// Returns a copy of `interpreter` whose memory starts out as `contents`.
pub(crate) fn with_contents(interpreter: &[u8], contents: &Contents) -> Result<Vec<u8>> {
    let mut all = sections(interpreter)?;
    let owner = find_memory_owner(&all)?;
    let mut module = Module::new();
    for section in sections(all[owner].data)? {
        if section.id == SectionId::Memory as u8 {
            module.section(&contents.memory_section());
        } else if section.id != SectionId::Data as u8 && section.id != SectionId::DataCount as u8 {
            module.section(&section);
        }
    }
    contents.add_sparse_data(&mut module);
    all[owner] = RawSection { data: module.as_slice(), ..all[owner] };

    let mut component = Component::new();
    for section in &all {
        component.section(section);
    }
    Ok(component.finish())
}

/// Returns the position, among a component's sections, of the core module that defines its memory.
fn find_memory_owner(component: &[RawSection<'_>]) -> Result<usize> {
    // Data in any other module would overwrite a part of each snapshot.
    let is_about_memory = |section: &RawSection<'_>| {
        let is_empty = section.data.first() == Some(&0);
        !is_empty && [SectionId::Memory as u8, SectionId::Data as u8].contains(&section.id)
    };
    let mut owners = Vec::new();
    for (position, section) in component.iter().enumerate() {
        if section.id == ComponentSectionId::CoreModule as u8
            && sections(section.data)?.iter().any(is_about_memory)
        {
            owners.push(position);
        }
    }
    match owners[..] {
        [owner] => Ok(owner),
        _ => bail!("an interpreter must have one core module with a memory or data, not {}", owners.len()),
    }
}
