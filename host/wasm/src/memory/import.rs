//! Rewrites an interpreter so that it imports its memory, and so that the host can read that memory.

use std::convert::Infallible;

use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, CodeSection, Component, ComponentAliasSection,
    ComponentExportKind, ComponentExportSection, ComponentImportSection, ComponentSectionId,
    ComponentTypeRef, ComponentTypeSection, ComponentValType, CoreTypeSection, EntityType, ExportKind,
    ExportSection, Function, FunctionSection, ImportSection, InstanceSection, MemArg, Module, ModuleArg,
    ModuleSection, ModuleType, PrimitiveValType, RawSection, SectionId, TypeSection, ValType,
    reencode::{Reencode, ReencodeComponent, RoundtripReencoder},
};
use wasmparser::{
    BinaryReader, ComponentAliasSectionReader, ImportSectionReader, Instance, InstanceSectionReader, Parser,
    TypeRef, Validator, WasmFeatures, types::Types,
};
use wasmtime::{Result, bail};

use super::{
    contents::{MEMORY_EXPORT, memory_type},
    sections::{find_memory_owner, is_core_module, sections},
};

/// The rewritten component imports a core module of this name, which exports the memory.
pub(crate) const MEMORY_IMPORT: &str = "loom-memory";
/// The rewritten component exports a function of this name, which returns its whole memory as a `list<u8>`.
pub(crate) const READ_EXPORT: &str = "loom-read-memory";
/// The imported module and its instance come first in their index spaces.
const IMPORTED: u32 = 0;

/// Moves the other modules and instances up by one, to make room for the imported module and its instance.
struct Renumber;

impl Reencode for Renumber {
    type Error = Infallible;
}

impl ReencodeComponent for Renumber {
    fn module_index(&mut self, index: u32) -> u32 {
        index + 1
    }

    fn instance_index(&mut self, index: u32) -> u32 {
        index + 1
    }
}

pub(crate) fn import_memory(interpreter: &[u8]) -> Result<Vec<u8>> {
    let all = sections(interpreter)?;
    let owner = find_memory_owner(&all)?;
    let owner_index = all[..owner].iter().filter(|section| is_core_module(section)).count() as u32;

    let mut component = Component::new();
    let pages = required_pages(&all)?;
    add_import(&mut component, pages);
    for (position, section) in all.iter().enumerate() {
        let reader = BinaryReader::new(section.data, 0);
        if position == owner {
            component.section(&ModuleSection(&with_imported_memory(section.data, pages)?));
        } else if section.id == ComponentSectionId::CoreInstance as u8 {
            component.section(&renumber_instances(InstanceSectionReader::new(reader)?, owner_index)?);
        } else if section.id == ComponentSectionId::Alias as u8 {
            let mut aliases = ComponentAliasSection::new();
            Renumber
                .parse_component_alias_section(&mut aliases, ComponentAliasSectionReader::new(reader)?)?;
            component.section(&aliases);
        } else if section.id != ComponentSectionId::CoreCustom as u8 {
            component.section(section);
        }
    }
    add_read_export(&mut component)?;
    Ok(component.finish())
}

/// Returns the largest size that any core module demands of the memory. Each shared library demands its own.
fn required_pages(component: &[RawSection<'_>]) -> Result<u64> {
    let mut pages = 0;
    for module in component.iter().filter(|section| is_core_module(section)) {
        for section in sections(module.data)?.iter().filter(|section| section.id == SectionId::Import as u8) {
            for import in ImportSectionReader::new(BinaryReader::new(section.data, 0))?.into_imports() {
                if let TypeRef::Memory(memory) = import?.ty {
                    pages = pages.max(memory.initial);
                }
            }
        }
    }
    Ok(pages)
}

fn add_import(component: &mut Component, pages: u64) {
    let mut module_type = ModuleType::new();
    module_type.export(MEMORY_EXPORT, EntityType::Memory(memory_type(pages)));
    let mut types = CoreTypeSection::new();
    types.ty().module(&module_type);
    let mut imports = ComponentImportSection::new();
    imports.import(MEMORY_IMPORT, ComponentTypeRef::Module(0));
    let mut instances = InstanceSection::new();
    instances.instantiate::<_, &str>(IMPORTED, []);
    component.section(&types).section(&imports).section(&instances);
}

/// An imported memory has the same index as a defined one, so the module's code stays as it is.
fn with_imported_memory(owner: &[u8], pages: u64) -> Result<Module> {
    let all = sections(owner)?;
    let mut imports = ImportSection::new();
    if let Some(section) = all.iter().find(|section| section.id == SectionId::Import as u8) {
        let reader = ImportSectionReader::new(BinaryReader::new(section.data, 0))?;
        RoundtripReencoder.parse_import_section(&mut imports, reader)?;
    }
    imports.import(MEMORY_IMPORT, MEMORY_EXPORT, memory_type(pages));

    let is_replaced = |section: &&RawSection<'_>| {
        [SectionId::Import as u8, SectionId::Memory as u8, SectionId::Data as u8].contains(&section.id)
    };
    let mut imports = Some(imports);
    let mut module = Module::new();
    for section in all.iter().filter(|section| !is_replaced(section)) {
        if let Some(imports) = imports.take_if(|_| section.id > SectionId::Import as u8) {
            module.section(&imports);
        }
        module.section(section);
    }
    Ok(module)
}

/// Renumbers the instances, and gives the memory to the instance of the module `owner_index`.
fn renumber_instances(reader: InstanceSectionReader<'_>, owner_index: u32) -> Result<InstanceSection> {
    let mut instances = InstanceSection::new();
    for instance in reader {
        match instance? {
            Instance::Instantiate { module_index, args } if module_index == owner_index => {
                let mut arguments = vec![(MEMORY_IMPORT, ModuleArg::Instance(IMPORTED))];
                for argument in &args {
                    arguments
                        .push((argument.name, ModuleArg::Instance(Renumber.instance_index(argument.index))));
                }
                instances.instantiate(Renumber.module_index(module_index), arguments);
            }
            other => Renumber.parse_instance(&mut instances, other)?,
        }
    }
    Ok(instances)
}

/// Returns the component's types, which say how many items of each kind it has. Code is not validated.
fn types_of(component: &[u8]) -> Result<Types> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let mut last = None;
    for payload in Parser::new(0).parse_all(component) {
        if let wasmparser::ValidPayload::End(types) = validator.payload(&payload?)? {
            last = Some(types);
        }
    }
    let Some(types) = last else { bail!("the component has no end") };
    Ok(types)
}

/// Adds the export [`READ_EXPORT`]. Each new item goes at the end of its index space.
fn add_read_export(component: &mut Component) -> Result<()> {
    let types = types_of(component.as_slice())?;
    let counts = types.as_ref();

    let mut instances = InstanceSection::new();
    instances.instantiate(counts.module_count(), [(MEMORY_IMPORT, ModuleArg::Instance(IMPORTED))]);
    let mut aliases = ComponentAliasSection::new();
    let instance = counts.core_instance_count();
    aliases.alias(Alias::CoreInstanceExport { instance, kind: ExportKind::Func, name: READ_EXPORT });
    aliases.alias(Alias::CoreInstanceExport {
        instance: IMPORTED,
        kind: ExportKind::Memory,
        name: MEMORY_EXPORT,
    });

    let list_type = counts.component_type_count();
    let function_type = list_type + 1;
    let mut new_types = ComponentTypeSection::new();
    new_types.defined_type().list(PrimitiveValType::U8);
    new_types.function().params::<_, ComponentValType>([]).result(Some(ComponentValType::Type(list_type)));
    let mut functions = CanonicalFunctionSection::new();
    functions.lift(counts.function_count(), function_type, [CanonicalOption::Memory(counts.memory_count())]);
    let mut exports = ComponentExportSection::new();
    exports.export(READ_EXPORT, ComponentExportKind::Func, counts.component_function_count(), None);

    component.section(&ModuleSection(&reader_module())).section(&instances).section(&aliases);
    component.section(&new_types).section(&functions).section(&exports);
    Ok(())
}

/// Makes a core module whose one function returns the whole memory as a list.
///
/// A function returns a list by pointing to its address and its length. This function writes those two numbers at
/// the null address, where a program keeps nothing.
fn reader_module() -> Module {
    const PAGE_BITS: i32 = 16;
    let field = |offset| MemArg { offset, align: 2, memory_index: 0 };
    let mut body = Function::new([]);
    body.instructions().i32_const(0).i32_const(0).i32_store(field(0));
    body.instructions().i32_const(0).memory_size(0).i32_const(PAGE_BITS).i32_shl().i32_store(field(4));
    body.instructions().i32_const(0).end();

    let mut types = TypeSection::new();
    types.ty().function([], [ValType::I32]);
    let mut module = Module::new();
    module.section(&types);
    module.section(ImportSection::new().import(MEMORY_IMPORT, MEMORY_EXPORT, memory_type(0)));
    module.section(FunctionSection::new().function(0));
    module.section(ExportSection::new().export(READ_EXPORT, ExportKind::Func, 0));
    module.section(CodeSection::new().function(&body));
    module
}
