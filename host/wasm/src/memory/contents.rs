//! The size and the bytes of a linear memory, and their forms in a core module.

use std::ops::Range;

use wasm_encoder::{
    ConstExpr, Encode, ExportKind, ExportSection, MemorySection, MemoryType, Module, RawSection, SectionId,
};
use wasmparser::{BinaryReader, DataKind, DataSectionReader, MemorySectionReader, Operator};
use wasmtime::{Engine, Result, bail, ensure};

use crate::{errors::until_no_shortage, sections::sections};

/// The name under which a memory module exports its memory.
pub(crate) const MEMORY_EXPORT: &str = "memory";
const PAGE_BYTES: usize = 64 << 10;
/// Runs of zeros are left out in blocks of this size.
const BLOCK_BYTES: usize = 4096;
/// The first byte of a data segment that is written to the first memory.
const ACTIVE_SEGMENT: u8 = 0;
/// No 32-bit memory is larger.
const MAX_PAGES: u64 = 1 << 16;

#[derive(Default)]
pub(crate) struct Contents {
    pages: u64,
    /// The start of the memory. The rest is all zeros.
    bytes: Vec<u8>,
}

pub(crate) fn memory_type(pages: u64) -> MemoryType {
    MemoryType { minimum: pages, maximum: None, memory64: false, shared: false, page_size_log2: None }
}

fn is_zero(block: &[u8]) -> bool {
    *block == [0; BLOCK_BYTES][..block.len()]
}

impl Contents {
    /// A memory of zeros that is large enough for any module.
    pub(super) fn blank() -> Self {
        Self { pages: MAX_PAGES, bytes: Vec::new() }
    }

    /// Takes a copy of a whole memory.
    pub(crate) fn of_memory(bytes: Vec<u8>) -> Self {
        Self { pages: (bytes.len() / PAGE_BYTES) as u64, bytes }
    }

    /// Returns what the memory that `module` defines holds at first.
    pub(super) fn of_module(module: &[u8]) -> Result<Self> {
        let mut contents = Self::default();
        for section in sections(module)? {
            let reader = BinaryReader::new(section.data, 0);
            if section.id == SectionId::Memory as u8 {
                for memory in MemorySectionReader::new(reader)? {
                    contents.pages = memory?.initial;
                }
                ensure!(contents.pages <= MAX_PAGES, "an interpreter's memory must be at most 4 GiB");
            } else if section.id == SectionId::Data as u8 {
                contents.read_data(DataSectionReader::new(reader)?)?;
            }
        }
        Ok(contents)
    }

    fn read_data(&mut self, section: DataSectionReader<'_>) -> Result<()> {
        self.bytes = vec![0; self.pages as usize * PAGE_BYTES];
        for segment in section {
            let segment = segment?;
            let DataKind::Active { offset_expr, .. } = segment.kind else {
                bail!("an interpreter must have no passive data")
            };
            let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else {
                bail!("an interpreter's data must be at constant addresses")
            };
            let start = value.cast_unsigned() as usize;
            let Some(target) = self.bytes.get_mut(start..start + segment.data.len()) else {
                bail!("an interpreter's data must be inside its memory")
            };
            target.copy_from_slice(segment.data);
        }
        Ok(())
    }

    pub(super) fn memory_section(&self) -> MemorySection {
        let mut section = MemorySection::new();
        section.memory(memory_type(self.pages));
        section
    }

    /// Returns the ranges of addresses that are left without the blocks of zeros.
    fn used_ranges(&self) -> Vec<Range<usize>> {
        let mut ranges = Vec::<Range<usize>>::new();
        for (index, block) in self.bytes.chunks(BLOCK_BYTES).enumerate().filter(|(_, block)| !is_zero(block))
        {
            let start = index * BLOCK_BYTES;
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end += block.len(),
                _ => ranges.push(start..start + block.len()),
            }
        }
        ranges
    }

    /// Adds a data section with a segment for each range. `DataSection` would copy one byte at a time.
    fn add_data(&self, module: &mut Module, ranges: &[Range<usize>]) {
        let mut data = Vec::new();
        ranges.len().encode(&mut data);
        for range in ranges {
            data.push(ACTIVE_SEGMENT);
            ConstExpr::i32_const((range.start as u32).cast_signed()).encode(&mut data);
            self.bytes[range.clone()].encode(&mut data);
        }
        module.section(&RawSection { id: SectionId::Data as u8, data: &data });
    }

    /// Adds the data in the form that takes the least room in a stored module.
    pub(super) fn add_sparse_data(&self, module: &mut Module) {
        self.add_data(module, &self.used_ranges());
    }

    /// Makes a core module that only exports this memory. It waits for a shortage of memory or files to pass.
    pub(crate) async fn compile(self, engine: &Engine) -> Result<wasmtime::Module> {
        let engine = engine.clone();
        let compile = move || {
            let binary = self.to_module();
            until_no_shortage(|| wasmtime::Module::from_binary(&engine, &binary))
        };
        tokio::task::spawn_blocking(compile).await?
    }

    fn to_module(&self) -> Vec<u8> {
        // The data is one segment, because wasmtime copies data that has large gaps instead of mapping it.
        let used = self.used_ranges();
        let whole = used.first().zip(used.last()).map(|(first, last)| first.start..last.end);
        let mut exports = ExportSection::new();
        exports.export(MEMORY_EXPORT, ExportKind::Memory, 0);
        let mut module = Module::new();
        module.section(&self.memory_section()).section(&exports);
        self.add_data(&mut module, whole.as_slice());
        module.finish()
    }
}
