//! Splits a component or a core module into its sections, without parsing them.

use wasm_encoder::RawSection;
use wasmparser::BinaryReader;
use wasmtime::Result;

/// The magic number and the version.
const HEADER_BYTES: usize = 8;

pub(crate) fn sections(binary: &[u8]) -> Result<Vec<RawSection<'_>>> {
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
