//! Writes a [`Program`] as one core module.
//!
//! The module leaves out the functions that can never run. A global that no remaining function sets is a constant.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use wasm_encoder::{
    CodeSection, ConstExpr, ElementSection, Elements, EntityType, ExportKind, ExportSection, FunctionSection,
    GlobalSection, ImportSection, Instruction, Module, NameMap, NameSection, StartSection, TableSection,
    TypeSection, ValType,
    reencode::{self, Reencode, RoundtripReencoder},
};
use wasmparser::Operator;
use wasmtime::{Result, bail, format_err};

use super::{
    MEMORY_IMPORT, READ_EXPORT,
    helpers::{ALLOCATORS_IMPORT, TABLE_EXPORT, memory_reader, table_type},
    program::{Function, FunctionId, Program, Scope},
};
use crate::memory::{MEMORY_EXPORT, memory_type};

/// The module imports the host's functions from an instance of this name. Each is named by its position.
pub(super) const HOST_IMPORT: &str = "host";
/// The table of allocators is imported, so it comes before the program's tables.
const FIRST_OWN_TABLE: u32 = 1;

pub(super) struct Merged {
    pub(super) module: Module,
    /// The host's functions that the module imports, in order.
    pub(super) imports: Vec<FunctionId>,
}

/// The parts of a program that may be used at run time.
#[derive(Default)]
struct Live {
    functions: BTreeSet<FunctionId>,
    set_globals: BTreeSet<usize>,
}

impl Live {
    fn of(program: &Program<'_>) -> Result<Self> {
        let called_by_host = program.allocators.iter().chain(&program.exports);
        let mut waiting =
            Vec::from_iter(called_by_host.map(|&index| program.component.functions[index as usize]));
        waiting.extend(&program.starts);
        waiting.extend(program.segments.iter().flat_map(|segment| &segment.functions));
        let mut live = Self::default();
        while let Some(id) = waiting.pop() {
            let is_new = live.functions.insert(id);
            let (true, Function::Guest { scope, body, .. }) = (is_new, &program.functions[id]) else {
                continue;
            };
            let scope = &program.scopes[*scope];
            let mut operators = body.get_operators_reader()?;
            while !operators.eof() {
                match operators.read()? {
                    Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
                        waiting.push(look_up(&scope.functions, function_index)?);
                    }
                    Operator::GlobalSet { global_index } => {
                        live.set_globals.insert(look_up(&scope.globals, global_index)?);
                    }
                    _ => {}
                }
            }
        }
        Ok(live)
    }
}

/// The code has not been validated, so an index in it may be out of range.
fn look_up(space: &[usize], index: u32) -> Result<usize, Unsupported> {
    space.get(index as usize).copied().ok_or(Unsupported("an index that is out of range"))
}

#[derive(Debug, thiserror::Error)]
#[error("an interpreter's code must not have {0}")]
struct Unsupported(&'static str);

/// The index that each of a program's items has in the merged module.
struct Numbers {
    functions: BTreeMap<FunctionId, u32>,
    /// Constants have no index.
    globals: BTreeMap<usize, u32>,
}

impl Merged {
    pub(super) fn of(program: &Program<'_>) -> Result<Self> {
        let live = Live::of(program)?;
        let is_import = |id: &FunctionId| matches!(program.functions[*id], Function::Host { .. });
        let (imports, defined): (Vec<_>, Vec<_>) = live.functions.into_iter().partition(is_import);
        let numbers = Numbers {
            functions: imports.iter().chain(&defined).copied().zip(0..).collect(),
            globals: live.set_globals.into_iter().zip(0..).collect(),
        };

        let mut types = TypeSection::new();
        program.types.iter().for_each(|ty| types.ty().func_type(ty));
        let mut functions = FunctionSection::new();
        let mut code = CodeSection::new();
        for id in defined {
            let Function::Guest { scope, type_index, body } = &program.functions[id] else { continue };
            functions.function(*type_index);
            let mut relocator = Relocator { program, numbers: &numbers, scope: &program.scopes[*scope] };
            relocator.parse_function_body(&mut code, body.clone()).map_err(|error| format_err!("{error}"))?;
        }
        let mut add_function = |results: &[ValType], body: &wasm_encoder::Function| {
            functions.function(types.len());
            types.ty().function([], results.iter().copied());
            code.function(body);
            imports.len() as u32 + functions.len() - 1
        };
        let reader = add_function(&[ValType::I32], &memory_reader());
        let start = start_function(program, &numbers).map(|body| add_function(&[], &body));

        let mut module = Module::new();
        module.section(&types).section(&import_section(program, &imports)?).section(&functions);
        module.section(&table_section(program)).section(&global_section(program, &numbers)?);
        module.section(export_section(program, &numbers).export(READ_EXPORT, ExportKind::Func, reader));
        if let Some(function_index) = start {
            module.section(&StartSection { function_index });
        }
        module.section(&element_section(program, &numbers)).section(&code);
        module.section(&name_section(program, &numbers));
        Ok(Self { module, imports })
    }
}

fn start_function(program: &Program<'_>, numbers: &Numbers) -> Option<wasm_encoder::Function> {
    let mut body = wasm_encoder::Function::new([]);
    for id in &program.starts {
        body.instructions().call(numbers.functions[id]);
    }
    body.instructions().end();
    (!program.starts.is_empty()).then_some(body)
}

fn import_section(program: &Program<'_>, imports: &[FunctionId]) -> Result<ImportSection> {
    let mut section = ImportSection::new();
    section.import(MEMORY_IMPORT, MEMORY_EXPORT, memory_type(program.pages));
    section.import(ALLOCATORS_IMPORT, TABLE_EXPORT, table_type(program.allocators.len() as u64));
    for (position, &id) in imports.iter().enumerate() {
        let Function::Host { type_index: Some(type_index), .. } = program.functions[id] else {
            bail!("an interpreter must not export a function of the host")
        };
        section.import(HOST_IMPORT, &position.to_string(), EntityType::Function(type_index));
    }
    Ok(section)
}

fn table_section(program: &Program<'_>) -> TableSection {
    let mut section = TableSection::new();
    for &size in &program.table_sizes {
        // wasmtime needs fewer checks for a table that cannot grow.
        section.table(wasm_encoder::TableType { maximum: Some(size), ..table_type(size) });
    }
    section
}

fn global_section(program: &Program<'_>, numbers: &Numbers) -> Result<GlobalSection> {
    let mut section = GlobalSection::new();
    for global in numbers.globals.keys().map(|&id| &program.globals[id]) {
        section
            .global(RoundtripReencoder.global_type(global.ty)?, &ConstExpr::extended([global.value.clone()]));
    }
    Ok(section)
}

fn export_section(program: &Program<'_>, numbers: &Numbers) -> ExportSection {
    let mut section = ExportSection::new();
    for &index in &program.exports {
        let id = program.component.functions[index as usize];
        section.export(&index.to_string(), ExportKind::Func, numbers.functions[&id]);
    }
    section
}

fn element_section(program: &Program<'_>, numbers: &Numbers) -> ElementSection {
    let mut section = ElementSection::new();
    let mut add = |table: u32, offset: i32, functions: &[FunctionId]| {
        let functions = Cow::from_iter(functions.iter().map(|id| numbers.functions[id]));
        section.active(Some(table), &ConstExpr::i32_const(offset), Elements::Functions(functions));
    };
    for segment in &program.segments {
        add(FIRST_OWN_TABLE + segment.table as u32, segment.offset, &segment.functions);
    }
    // This one is last, because wasmtime fills eagerly every segment from the first that is for an imported table.
    add(
        0,
        0,
        &Vec::from_iter(program.allocators.iter().map(|&index| program.component.functions[index as usize])),
    );
    section
}

fn name_section(program: &Program<'_>, numbers: &Numbers) -> NameSection {
    let named = numbers.functions.iter().filter_map(|(id, &number)| Some((number, *program.names.get(id)?)));
    let mut names = NameMap::new();
    for (number, name) in BTreeMap::from_iter(named) {
        names.append(number, name);
    }
    let mut section = NameSection::new();
    section.functions(&names);
    section
}

/// Rewrites the indices in one function.
struct Relocator<'a> {
    program: &'a Program<'a>,
    numbers: &'a Numbers,
    scope: &'a Scope,
}

type Relocated<T> = Result<T, reencode::Error<Unsupported>>;

fn refuse<T>(what: &'static str) -> Relocated<T> {
    Err(reencode::Error::UserError(Unsupported(what)))
}

impl Relocator<'_> {
    fn resolve(&self, space: &[usize], index: u32) -> Relocated<usize> {
        look_up(space, index).map_err(reencode::Error::UserError)
    }
}

impl Reencode for Relocator<'_> {
    type Error = Unsupported;

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Relocated<Instruction<'a>> {
        match operator {
            Operator::GlobalGet { global_index } => {
                let id = self.resolve(&self.scope.globals, global_index)?;
                Ok(match self.numbers.globals.get(&id) {
                    Some(&number) => Instruction::GlobalGet(number),
                    None => self.program.globals[id].value.clone(),
                })
            }
            // A snapshot would not hold a change to a table.
            Operator::RefFunc { .. } | Operator::TableGrow { .. } => {
                refuse("instructions that change a table")
            }
            _ => reencode::utils::instruction(self, operator),
        }
    }

    fn function_index(&mut self, index: u32) -> Relocated<u32> {
        Ok(self.numbers.functions[&self.resolve(&self.scope.functions, index)?])
    }

    fn global_index(&mut self, index: u32) -> Relocated<u32> {
        let id = self.resolve(&self.scope.globals, index)?;
        self.numbers.globals.get(&id).map_or(refuse("atomic globals"), |&number| Ok(number))
    }

    fn table_index(&mut self, index: u32) -> Relocated<u32> {
        Ok(FIRST_OWN_TABLE + self.resolve(&self.scope.tables, index)? as u32)
    }

    fn type_index(&mut self, index: u32) -> Relocated<u32> {
        Ok(self.scope.first_type.saturating_add(index))
    }

    fn data_index(&mut self, _: u32) -> Relocated<u32> {
        refuse("passive data")
    }

    fn element_index(&mut self, _: u32) -> Relocated<u32> {
        refuse("passive elements")
    }
}
