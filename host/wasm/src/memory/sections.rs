//! Splits a component or a core module into its sections, without parsing them.

use wasm_encoder::{ComponentSectionId, RawSection, SectionId};
use wasmparser::BinaryReader;
use wasmtime::{Result, bail};

/// The magic number and the version.
const HEADER_BYTES: usize = 8;

pub(super) fn sections(binary: &[u8]) -> Result<Vec<RawSection<'_>>> {
    let mut reader = BinaryReader::new(binary, 0);
    reader.read_bytes(HEADER_BYTES)?;
    let mut sections = Vec::new();
    while !reader.eof() {
        let id = reader.read_u8()?;
        let size = reader.read_var_u32()?;
        sections.push(RawSection { id, data: reader.read_bytes(size as usize)? });
    }
    Ok(sections)
}

pub(super) fn is_core_module(section: &RawSection<'_>) -> bool {
    section.id == ComponentSectionId::CoreModule as u8
}

/// Returns the position, among a component's sections, of the core module that defines its memory.
pub(super) fn find_memory_owner(component: &[RawSection<'_>]) -> Result<usize> {
    // Data in any other module would overwrite a part of each snapshot.
    let is_about_memory = |section: &RawSection<'_>| {
        let is_empty = section.data.first() == Some(&0);
        !is_empty && [SectionId::Memory as u8, SectionId::Data as u8].contains(&section.id)
    };
    let mut owners = Vec::new();
    for (position, section) in component.iter().enumerate() {
        if is_core_module(section) && sections(section.data)?.iter().any(is_about_memory) {
            owners.push(position);
        }
    }
    match owners[..] {
        [owner] => Ok(owner),
        _ => bail!("an interpreter must have one core module with a memory or data, not {}", owners.len()),
    }
}
