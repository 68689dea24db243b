//! The code that the linker adds to an interpreter.

use wasm_encoder::{
    CodeSection, ExportKind, ExportSection, Function, FunctionSection, MemArg, Module, RefType, TableSection,
    TableType, TypeSection, ValType,
};

/// The merged module imports a table from an instance of this name, and fills it with its allocators.
pub(super) const ALLOCATORS_IMPORT: &str = "allocators";
pub(super) const TABLE_EXPORT: &str = "table";

pub(super) fn table_type(size: u64) -> TableType {
    TableType { element_type: RefType::FUNCREF, table64: false, minimum: size, maximum: None, shared: false }
}

/// Makes a module with a function for each of `allocators`, which calls that allocator through a table.
///
/// A host function needs the guest's allocator in order to return a list. It must be given that allocator before the
/// module that imports the host function exists.
pub(super) fn allocators_module(allocators: &[u32]) -> Module {
    let mut types = TypeSection::new();
    types.ty().function([ValType::I32; 4], [ValType::I32]);
    let mut functions = FunctionSection::new();
    let mut exports = ExportSection::new();
    let mut code = CodeSection::new();
    for (slot, allocator) in (0..).zip(allocators) {
        let mut body = Function::new([]);
        body.instructions().local_get(0).local_get(1).local_get(2).local_get(3);
        body.instructions().i32_const(slot).call_indirect(0, 0).end();
        functions.function(0);
        exports.export(&allocator.to_string(), ExportKind::Func, slot.cast_unsigned());
        code.function(&body);
    }
    exports.export(TABLE_EXPORT, ExportKind::Table, 0);

    let mut module = Module::new();
    module.section(&types).section(&functions);
    module.section(TableSection::new().table(table_type(allocators.len() as u64)));
    module.section(&exports).section(&code);
    module
}

/// Makes a function that returns the whole memory as a list.
///
/// A function returns a list by pointing to its address and its length. This function writes those two numbers at
/// the null address, where a program keeps nothing.
pub(super) fn memory_reader() -> Function {
    const PAGE_BITS: i32 = 16;
    let field = |offset| MemArg { offset, align: 2, memory_index: 0 };
    let mut body = Function::new([]);
    body.instructions().i32_const(0).i32_const(0).i32_store(field(0));
    body.instructions().i32_const(0).memory_size(0).i32_const(PAGE_BITS).i32_shl().i32_store(field(4));
    body.instructions().i32_const(0).end();
    body
}
