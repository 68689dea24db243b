//! Links the core modules of an interpreter into one, before wasmtime compiles it.
//!
//! Python is a dozen shared libraries. wasmtime would connect them again for each instance: it would resolve thousands
//! of imports, and fill their shared table. One module has only the host's imports, its table is filled on demand, and
//! the addresses that the libraries used to import become constants in its code.
//!
//! The linked component behaves as the original does, with two differences that [`memory`](crate::memory) needs. It
//! imports its memory as [`MEMORY_IMPORT`], and it has the further export [`READ_EXPORT`].
//!
//! [`program`] works out what instantiating the component would make, [`merge`] writes that as one module, and this
//! file puts that module where the original ones were.

mod helpers;
mod merge;
mod program;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use merge::Merged;
use program::{Function, Program};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, Component, ComponentAliasSection, ComponentExportKind,
    ComponentExportSection, ComponentImportSection, ComponentSectionId, ComponentTypeRef,
    ComponentTypeSection, ComponentValType, CoreTypeSection, EntityType, ExportKind, InstanceSection,
    ModuleArg, ModuleSection, ModuleType, PrimitiveValType, RawSection,
    reencode::{self, Reencode, ReencodeComponent, RoundtripReencoder},
};
use wasmparser::{
    BinaryReader, CanonicalFunction, ComponentAlias, ComponentAliasSectionReader,
    ComponentCanonicalSectionReader, Parser, ValidPayload, Validator, WasmFeatures, types::Types,
};
use wasmtime::{Result, bail, ensure};

use crate::{
    memory::{MEMORY_EXPORT, memory_type},
    sections::sections,
};

/// The linked component imports a core module of this name, which exports the memory.
pub(crate) const MEMORY_IMPORT: &str = "loom-memory";
/// The linked component exports a function of this name, which returns its whole memory as a `list<u8>`.
pub(crate) const READ_EXPORT: &str = "loom-read-memory";

/// The core modules of a linked component, in order.
#[derive(Clone, Copy)]
enum CoreModule {
    Memory,
    Allocators,
    Merged,
}

/// The core instances of a linked component, in order.
#[derive(Clone, Copy)]
enum CoreInstance {
    Memory,
    Allocators,
    Imports,
    Merged,
}

pub(crate) fn link(interpreter: &[u8]) -> Result<Vec<u8>> {
    let types = validate(interpreter)?;
    let is_module = |section: &&RawSection<'_>| section.id == ComponentSectionId::CoreModule as u8;
    let own_modules = sections(interpreter)?.iter().filter(is_module).count();
    ensure!(
        types.as_ref().module_count() as usize == own_modules,
        "an interpreter must not import or export a core module"
    );
    let program = Program::of(interpreter)?;
    let merged = Merged::of(&program)?;

    let mut component = Component::new();
    let mut exported = None;
    for section in sections(interpreter)? {
        let reader = BinaryReader::new(section.data, 0);
        if section.id == ComponentSectionId::Alias as u8 {
            component.section(&without_core_aliases(ComponentAliasSectionReader::new(reader)?)?);
        } else if section.id == ComponentSectionId::CanonicalFunction as u8 {
            for function in ComponentCanonicalSectionReader::new(reader)? {
                let lift @ CanonicalFunction::Lift { .. } = function? else { continue };
                // The functions that the host provides are all known by the time of the first lift.
                let exported = match &mut exported {
                    Some(exported) => exported,
                    None => exported.insert(add_core_items(&mut component, &program, &merged)?),
                };
                let mut lifts = CanonicalFunctionSection::new();
                exported.parse_component_canonical(&mut lifts, lift)?;
                component.section(&lifts);
            }
        } else if !is_core_section(section.id) {
            component.section(&section);
        }
    }
    let Some(exported) = exported else { bail!("an interpreter must export a function") };
    add_read_export(&mut component, &types, exported.count - 1);
    Ok(component.finish())
}

/// Checks everything but the code, and returns the component's types. They say how many items of each kind it has.
fn validate(component: &[u8]) -> Result<Types> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let mut last = None;
    for payload in Parser::new(0).parse_all(component) {
        if let ValidPayload::End(types) = validator.payload(&payload?)? {
            last = Some(types);
        }
    }
    let Some(types) = last else { bail!("the component has no end") };
    Ok(types)
}

fn is_core_section(id: u8) -> bool {
    use ComponentSectionId::{CoreCustom, CoreInstance, CoreModule, CoreType};
    [CoreCustom, CoreInstance, CoreModule, CoreType].into_iter().any(|core| core as u8 == id)
}

fn without_core_aliases(reader: ComponentAliasSectionReader<'_>) -> Result<ComponentAliasSection> {
    let mut aliases = ComponentAliasSection::new();
    for alias in reader {
        match alias? {
            ComponentAlias::CoreInstanceExport { .. } => {}
            alias => _ = aliases.alias(RoundtripReencoder.component_alias(alias)?),
        }
    }
    Ok(aliases)
}

/// Maps the original component's core functions to those of the linked one.
#[derive(Default)]
struct CoreFunctions {
    numbers: HashMap<u32, u32>,
    /// How many core functions the linked component has so far.
    count: u32,
}

impl CoreFunctions {
    /// Aliases the function that `instance` exports for each of `originals`.
    fn alias(&mut self, aliases: &mut ComponentAliasSection, instance: CoreInstance, originals: &[u32]) {
        for &original in originals {
            let name = &original.to_string();
            aliases.alias(Alias::CoreInstanceExport {
                instance: instance as u32,
                kind: ExportKind::Func,
                name,
            });
            self.numbers.insert(original, self.count);
            self.count += 1;
        }
    }
}

impl Reencode for CoreFunctions {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, original: u32) -> Result<u32, reencode::Error> {
        Ok(self.numbers[&original])
    }

    fn memory_index(&mut self, _: u32) -> Result<u32, reencode::Error> {
        Ok(0)
    }
}

impl ReencodeComponent for CoreFunctions {}

/// Adds the three core modules and their instances. The last core function is the one that reads the memory.
fn add_core_items(
    component: &mut Component,
    program: &Program<'_>,
    merged: &Merged,
) -> Result<CoreFunctions> {
    let mut memory_module = ModuleType::new();
    memory_module.export(MEMORY_EXPORT, EntityType::Memory(memory_type(program.pages)));
    let mut types = CoreTypeSection::new();
    types.ty().module(&memory_module);
    component.section(&types);
    component.section(ComponentImportSection::new().import(MEMORY_IMPORT, ComponentTypeRef::Module(0)));
    component.section(&ModuleSection(&helpers::allocators_module(&program.allocators)));
    component.section(&ModuleSection(&merged.module));

    let mut instances = InstanceSection::new();
    instances.instantiate::<_, &str>(CoreModule::Memory as u32, []);
    instances.instantiate::<_, &str>(CoreModule::Allocators as u32, []);
    let mut aliases = ComponentAliasSection::new();
    let memory = CoreInstance::Memory as u32;
    aliases.alias(Alias::CoreInstanceExport {
        instance: memory,
        kind: ExportKind::Memory,
        name: MEMORY_EXPORT,
    });
    let mut functions = CoreFunctions::default();
    functions.alias(&mut aliases, CoreInstance::Allocators, &program.allocators);
    component.section(&instances).section(&aliases);

    let mut lowers = CanonicalFunctionSection::new();
    let mut imports = Vec::new();
    for (position, &id) in merged.imports.iter().enumerate() {
        let Function::Host { canonical, .. } = &program.functions[id] else {
            unreachable!("only these are imported")
        };
        functions.parse_component_canonical(&mut lowers, canonical.clone())?;
        imports.push((position.to_string(), ExportKind::Func, functions.count));
        functions.count += 1;
    }
    let mut instances = InstanceSection::new();
    instances.export_items(imports);
    let arguments = [
        (MEMORY_IMPORT, CoreInstance::Memory),
        (helpers::ALLOCATORS_IMPORT, CoreInstance::Allocators),
        (merge::HOST_IMPORT, CoreInstance::Imports),
    ];
    let arguments = arguments.map(|(name, instance)| (name, ModuleArg::Instance(instance as u32)));
    instances.instantiate(CoreModule::Merged as u32, arguments);

    let mut aliases = ComponentAliasSection::new();
    functions.alias(&mut aliases, CoreInstance::Merged, &program.exports);
    let instance = CoreInstance::Merged as u32;
    aliases.alias(Alias::CoreInstanceExport { instance, kind: ExportKind::Func, name: READ_EXPORT });
    functions.count += 1;
    component.section(&lowers).section(&instances).section(&aliases);
    Ok(functions)
}

/// Exports the core function `reader` as [`READ_EXPORT`]. `types` are those of the original component.
fn add_read_export(component: &mut Component, types: &Types, reader: u32) {
    let list_type = types.as_ref().component_type_count();
    let function_type = list_type + 1;
    let mut new_types = ComponentTypeSection::new();
    new_types.defined_type().list(PrimitiveValType::U8);
    new_types.function().params::<_, ComponentValType>([]).result(Some(ComponentValType::Type(list_type)));
    let mut lifts = CanonicalFunctionSection::new();
    lifts.lift(reader, function_type, [CanonicalOption::Memory(0)]);
    let mut exports = ComponentExportSection::new();
    exports.export(READ_EXPORT, ComponentExportKind::Func, types.as_ref().component_function_count(), None);
    component.section(&new_types).section(&lifts).section(&exports);
}
