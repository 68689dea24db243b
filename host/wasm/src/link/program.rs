//! Works out what instantiating a component would make: its functions, globals and tables, with every import resolved.
//!
//! The component must be valid and must define all of its core modules, so every index and name here exists.

use std::collections::HashMap;

use wasm_encoder::{
    ComponentSectionId, FuncType, Instruction,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::{
    BinaryReader, CanonicalFunction, CanonicalOption, ComponentAlias, ComponentAliasSectionReader,
    ComponentCanonicalSectionReader, ConstExpr, Element, ElementItems, ElementKind, ExternalKind,
    FunctionBody, GlobalType, Instance, InstanceSectionReader, KnownCustom, Name, Operator, Parser, Payload,
    RefType, TableInit, TypeRef,
};
use wasmtime::{Result, bail, ensure};

use crate::sections::sections;

/// A position in [`Program::functions`].
pub(super) type FunctionId = usize;

pub(super) enum Function<'a> {
    /// A function that the host provides. Its type is known once a module has imported it.
    Host {
        canonical: CanonicalFunction,
        type_index: Option<u32>,
    },
    Guest {
        scope: usize,
        type_index: u32,
        body: FunctionBody<'a>,
    },
}

pub(super) struct Global {
    pub(super) ty: GlobalType,
    /// The instruction that gives its first value.
    pub(super) value: Instruction<'static>,
}

/// Some functions that are written to a table.
pub(super) struct Segment {
    pub(super) table: usize,
    pub(super) offset: i32,
    pub(super) functions: Vec<FunctionId>,
}

/// What the indices in a module or in the component refer to. Each entry is a position in a list of [`Program`].
#[derive(Default)]
pub(super) struct Scope {
    pub(super) first_type: u32,
    pub(super) functions: Vec<FunctionId>,
    pub(super) globals: Vec<usize>,
    pub(super) tables: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Item {
    Function(FunctionId),
    Global(usize),
    Table(usize),
    /// An interpreter has only one.
    Memory,
}

type Exports<'a> = HashMap<&'a str, Item>;

impl Scope {
    fn get(&self, kind: ExternalKind, index: u32) -> Result<Item> {
        Ok(match kind {
            ExternalKind::Func => Item::Function(self.functions[index as usize]),
            ExternalKind::Global => Item::Global(self.globals[index as usize]),
            ExternalKind::Table => Item::Table(self.tables[index as usize]),
            ExternalKind::Memory => Item::Memory,
            other => bail!("an interpreter must not export a {other:?}"),
        })
    }

    fn add(&mut self, item: Item) {
        match item {
            Item::Function(id) => self.functions.push(id),
            Item::Global(id) => self.globals.push(id),
            Item::Table(id) => self.tables.push(id),
            Item::Memory => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Program<'a> {
    pub(super) types: Vec<FuncType>,
    pub(super) functions: Vec<Function<'a>>,
    pub(super) names: HashMap<FunctionId, &'a str>,
    pub(super) globals: Vec<Global>,
    pub(super) table_sizes: Vec<u64>,
    pub(super) segments: Vec<Segment>,
    /// The start functions, in the order in which they run.
    pub(super) starts: Vec<FunctionId>,
    /// The scope of each instance of a module.
    pub(super) scopes: Vec<Scope>,
    /// The component's own core items.
    pub(super) component: Scope,
    /// The functions in `component` that allocate for the host's functions.
    pub(super) allocators: Vec<u32>,
    /// The functions in `component` that its exports call.
    pub(super) exports: Vec<u32>,
    /// The largest size that any module demands of the memory. Each shared library demands its own.
    pub(super) pages: u64,
}

impl<'a> Program<'a> {
    pub(super) fn of(component: &'a [u8]) -> Result<Self> {
        let mut program = Self::default();
        let mut modules = Vec::new();
        let mut instances = Vec::new();
        for section in sections(component)? {
            let reader = BinaryReader::new(section.data, 0);
            if section.id == ComponentSectionId::CoreModule as u8 {
                modules.push(section.data);
            } else if section.id == ComponentSectionId::CoreInstance as u8 {
                for instance in InstanceSectionReader::new(reader)? {
                    instances.push(program.add_instance(instance?, &modules, &instances)?);
                }
            } else if section.id == ComponentSectionId::Alias as u8 {
                for alias in ComponentAliasSectionReader::new(reader)? {
                    if let ComponentAlias::CoreInstanceExport { instance_index, name, .. } = alias? {
                        program.component.add(instances[instance_index as usize][name]);
                    }
                }
            } else if section.id == ComponentSectionId::CanonicalFunction as u8 {
                for function in ComponentCanonicalSectionReader::new(reader)? {
                    program.add_canonical(function?)?;
                }
            }
        }
        for list in [&mut program.allocators, &mut program.exports] {
            list.sort_unstable();
            list.dedup();
        }
        Ok(program)
    }

    fn add_canonical(&mut self, canonical: CanonicalFunction) -> Result<()> {
        match &canonical {
            CanonicalFunction::Lift { core_func_index, options, .. } => {
                self.exports.push(*core_func_index);
                self.exports.extend(functions_in(options)?);
                return Ok(());
            }
            CanonicalFunction::Lower { options, .. } => self.allocators.extend(functions_in(options)?),
            CanonicalFunction::ResourceDrop { .. } => {}
            other => bail!("an interpreter must not use {other:?}"),
        }
        self.component.functions.push(self.functions.len());
        self.functions.push(Function::Host { canonical, type_index: None });
        Ok(())
    }

    fn add_instance(
        &mut self,
        instance: Instance<'a>,
        modules: &[&'a [u8]],
        instances: &[Exports<'a>],
    ) -> Result<Exports<'a>> {
        match instance {
            Instance::Instantiate { module_index, args } => {
                let arguments =
                    args.iter().map(|argument| (argument.name, &instances[argument.index as usize]));
                self.instantiate(modules[module_index as usize], &arguments.collect())
            }
            Instance::FromExports(exports) => exports
                .iter()
                .map(|export| Ok((export.name, self.component.get(export.kind, export.index)?)))
                .collect(),
        }
    }

    fn instantiate(
        &mut self,
        module: &'a [u8],
        arguments: &HashMap<&str, &Exports<'a>>,
    ) -> Result<Exports<'a>> {
        let mut scope = Scope { first_type: self.types.len() as u32, ..Scope::default() };
        let mut exports = Exports::new();
        let mut body_types = Vec::new().into_iter();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(types) => {
                    for ty in types.into_iter_err_on_gc_types() {
                        self.types.push(RoundtripReencoder.func_type(ty?)?);
                    }
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let import = import?;
                        self.import(&mut scope, arguments[import.module][import.name], import.ty);
                    }
                }
                Payload::FunctionSection(types) => {
                    scope.functions.extend((self.functions.len()..).take(types.count() as usize));
                    body_types = types.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter();
                }
                Payload::TableSection(tables) => {
                    for table in tables {
                        let table = table?;
                        let is_plain = table.ty.element_type == RefType::FUNCREF && !table.ty.table64;
                        ensure!(
                            is_plain && matches!(table.init, TableInit::RefNull),
                            "a table must be plain"
                        );
                        scope.tables.push(self.table_sizes.len());
                        self.table_sizes.push(table.ty.initial);
                    }
                }
                Payload::GlobalSection(globals) => {
                    for global in globals {
                        let global = global?;
                        let value = self.evaluate(&scope, &global.init_expr)?;
                        scope.globals.push(self.globals.len());
                        self.globals.push(Global { ty: global.ty, value });
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let export = export?;
                        exports.insert(export.name, scope.get(export.kind, export.index)?);
                    }
                }
                Payload::StartSection { func, .. } => self.starts.push(scope.functions[func as usize]),
                Payload::ElementSection(elements) => {
                    for element in elements {
                        self.add_segment(&scope, element?)?;
                    }
                }
                Payload::CodeSectionEntry(body) => {
                    let type_index = scope.first_type + body_types.next().expect("each body has a type");
                    self.functions.push(Function::Guest { scope: self.scopes.len(), type_index, body });
                }
                Payload::CustomSection(section) => self.add_names(&scope, section.as_known()),
                _ => {}
            }
        }
        self.scopes.push(scope);
        Ok(exports)
    }

    fn import(&mut self, scope: &mut Scope, item: Item, ty: TypeRef) {
        scope.add(item);
        if let TypeRef::Memory(memory) = ty {
            self.pages = self.pages.max(memory.initial);
        }
        if let (Item::Function(id), TypeRef::Func(index)) = (item, ty)
            && let Function::Host { type_index, .. } = &mut self.functions[id]
        {
            *type_index = Some(scope.first_type + index);
        }
    }

    fn add_segment(&mut self, scope: &Scope, element: Element<'_>) -> Result<()> {
        let ElementKind::Active { table_index, offset_expr } = element.kind else { return Ok(()) };
        let ElementItems::Functions(items) = element.items else { bail!("a table must hold only functions") };
        let Instruction::I32Const(offset) = self.evaluate(scope, &offset_expr)? else {
            bail!("a table must have 32-bit offsets")
        };
        let functions = items.into_iter().map(|index| Ok(scope.functions[index? as usize]));
        let table = scope.tables[table_index.unwrap_or(0) as usize];
        self.segments.push(Segment { table, offset, functions: functions.collect::<Result<_>>()? });
        Ok(())
    }

    /// Backtraces show these names. Nothing has validated them, so a bad one is ignored.
    fn add_names(&mut self, scope: &Scope, section: KnownCustom<'a>) {
        let KnownCustom::Name(subsections) = section else { return };
        for subsection in subsections.map_while(Result::ok) {
            let Name::Function(names) = subsection else { continue };
            for naming in names.into_iter().map_while(Result::ok) {
                if let Some(&id) = scope.functions.get(naming.index as usize) {
                    self.names.entry(id).or_insert(naming.name);
                }
            }
        }
    }

    fn evaluate(&self, scope: &Scope, expression: &ConstExpr<'_>) -> Result<Instruction<'static>> {
        use Instruction::{F32Const, F64Const, I32Const, I64Const};
        let mut stack = Vec::new();
        for operator in expression.get_operators_reader() {
            let value = match operator? {
                Operator::End => break,
                Operator::I32Const { value } => I32Const(value),
                Operator::I64Const { value } => I64Const(value),
                Operator::F32Const { value } => F32Const(value.into()),
                Operator::F64Const { value } => F64Const(value.into()),
                Operator::GlobalGet { global_index } => {
                    self.globals[scope.globals[global_index as usize]].value.clone()
                }
                Operator::I32Add
                    if let [Some(I32Const(a)), Some(I32Const(b))] = [stack.pop(), stack.pop()] =>
                {
                    I32Const(a.wrapping_add(b))
                }
                other => bail!("an interpreter must not use {other:?} in a constant"),
            };
            stack.push(value);
        }
        Ok(stack.pop().expect("a valid constant has a value"))
    }
}

/// Lists the core functions that these options name.
fn functions_in(options: &[CanonicalOption]) -> Result<Vec<u32>> {
    let mut functions = Vec::new();
    for option in options {
        match *option {
            CanonicalOption::Realloc(function) | CanonicalOption::PostReturn(function) => {
                functions.push(function)
            }
            CanonicalOption::UTF8 | CanonicalOption::Memory(_) => {}
            other => bail!("an interpreter must not use the option {other:?}"),
        }
    }
    Ok(functions)
}
