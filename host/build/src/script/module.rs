//! One file: checked, stripped of its types, and searched for imports.

use std::{collections::BTreeMap, path::Path};

use oxc::{
    allocator::Allocator,
    ast::ast::{
        CallExpression, Decorator, ExportAllDeclaration, ExportFromDeclaration, Expression,
        ImportDeclaration, ImportDeclarationSpecifier, ImportExpression, StringLiteral,
    },
    ast_visit::{Visit, walk},
    codegen::{Codegen, CodegenOptions, CommentOptions},
    diagnostics::{Diagnostics, Severity},
    parser::{ParseOptions, Parser},
    semantic::SemanticBuilder,
    span::SourceType,
    transformer::{TransformOptions, Transformer},
};
use serde::Serialize;

use super::{exports::Exports, report::Problem};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Module {
    code: String,
    pub(super) is_commonjs: bool,
    /// The module that each specifier stands for.
    pub(super) imports: BTreeMap<String, String>,
    /// A line and column of `code`, then those of `text`. Empty if the two are the same.
    pub(super) map: Vec<[u32; 4]>,
    #[serde(skip)]
    pub(super) text: String,
    #[serde(skip)]
    pub(super) wanted: Vec<Import>,
    /// `None` for CommonJS, whose exports are known only once it has run.
    #[serde(skip)]
    pub(super) exports: Option<Exports>,
}

pub(super) struct Import {
    pub(super) specifier: String,
    pub(super) offset: u32,
    /// Whether it is a call, which may never be made.
    pub(super) is_lazy: bool,
    /// Each with its offset.
    pub(super) names: Vec<(String, u32)>,
}

fn check(diagnostics: &Diagnostics) -> Result<(), Problem> {
    diagnostics.iter().find(|it| it.severity == Severity::Error).map_or(Ok(()), |error| Err(error.into()))
}

impl Module {
    pub(super) fn new(path: &Path, text: String, transform: &TransformOptions) -> Result<Self, Problem> {
        let name = path.as_os_str().to_ascii_lowercase();
        if Path::new(&name).extension().is_some_and(|extension| extension == "json") {
            return Self::json(text);
        }
        let kind = SourceType::from_path(name).unwrap_or_default();
        let allocator = Allocator::default();
        let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
        let parsed = Parser::new(&allocator, &text, kind.with_jsx(false)).with_options(options).parse();
        check(&parsed.diagnostics)?;
        let (mut program, record) = (parsed.program, parsed.module_record);
        let semantic = SemanticBuilder::new_compiler()
            .with_enum_eval(true)
            .with_check_syntax_error(true)
            .build(&program);
        check(&semantic.diagnostics)?;
        let (scoping, is_commonjs) = (semantic.semantic.into_scoping(), !program.source_type.is_module());

        let (code, map) = if kind.is_typescript() {
            let transformer = Transformer::new(&allocator, path, transform);
            check(&transformer.build_with_scoping(scoping, &mut program).diagnostics)?;
            program.hashbang = None;
            let (comments, source_map_path) = (CommentOptions::disabled(), Some(path.into()));
            let options =
                CodegenOptions { comments, source_map_path, indent_width: 0, ..CodegenOptions::default() };
            let printed = Codegen::new().with_options(options).build(&program);
            let tokens = printed.map.iter().flat_map(|map| map.get_tokens());
            let place =
                tokens.map(|it| [it.get_dst_line(), it.get_dst_col(), it.get_src_line(), it.get_src_col()]);
            let map = place.map(|place| place.map(|number| number + 1)).collect();
            (printed.code, map)
        } else {
            // A CommonJS module does not begin its source, where alone `#!` may stand.
            (text.strip_prefix("#!").map_or(text.clone(), |rest| format!("//{rest}")), Vec::new())
        };

        // After the types have gone, and their imports with them.
        let mut search = Search { is_commonjs, found: Vec::new(), decorator: None };
        search.visit_program(&program);
        if let Some(offset) = search.decorator {
            return Err(Problem::new(offset, "decorators are not supported", "call it as a plain function"));
        }
        let exports = if is_commonjs {
            None
        } else if kind.is_typescript() {
            // The parser's record does not tell every type from a value, so the stripped code is read too.
            let stripped = Parser::new(&allocator, &code, SourceType::mjs()).parse();
            Some(Exports::new(&record, &stripped.module_record))
        } else {
            Some(Exports::new(&record, &record))
        };
        let wanted = search.found;
        Ok(Self { code, is_commonjs, imports: BTreeMap::new(), map, text, wanted, exports })
    }

    fn json(text: String) -> Result<Self, Problem> {
        if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&text) {
            let line: usize = text.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
            let offset = line + error.column().saturating_sub(1);
            return Err(Problem::new(
                offset as u32,
                format!("it is not JSON: {error}"),
                "correct the syntax here",
            ));
        }
        let code = format!("module.exports = __loom.parseJson({});", serde_json::Value::from(text));
        Ok(Self { code, is_commonjs: true, ..Self::default() })
    }
}

struct Search {
    is_commonjs: bool,
    found: Vec<Import>,
    /// The offset of the first decorator, which the interpreter could not parse.
    decorator: Option<u32>,
}

impl Search {
    fn add(&mut self, source: &StringLiteral<'_>, is_lazy: bool, names: Vec<(String, u32)>) {
        self.found.push(Import {
            specifier: source.value.to_string(),
            offset: source.span.start,
            is_lazy,
            names,
        });
    }
}

impl<'a> Visit<'a> for Search {
    fn visit_decorator(&mut self, it: &Decorator<'a>) {
        self.decorator.get_or_insert(it.span.start);
    }

    fn visit_import_declaration(&mut self, it: &ImportDeclaration<'a>) {
        let names = it.specifiers.iter().flatten().filter_map(|specifier| match specifier {
            ImportDeclarationSpecifier::ImportSpecifier(it) => Some((it.imported.to_string(), it.span.start)),
            ImportDeclarationSpecifier::ImportDefaultSpecifier(it) => Some(("default".into(), it.span.start)),
            ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => None,
        });
        self.add(&it.source, false, names.collect());
    }

    fn visit_export_from_declaration(&mut self, it: &ExportFromDeclaration<'a>) {
        let names = it.specifiers.iter().map(|it| (it.local.name().to_string(), it.span.start));
        self.add(&it.source, false, names.collect());
    }

    fn visit_export_all_declaration(&mut self, it: &ExportAllDeclaration<'a>) {
        self.add(&it.source, false, Vec::new());
    }

    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        if let Expression::StringLiteral(source) = &it.source {
            self.add(source, true, Vec::new());
        }
        walk::walk_import_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        if let Some(source) = it.common_js_require().filter(|_| self.is_commonjs) {
            self.add(source, true, Vec::new());
        }
        walk::walk_call_expression(self, it);
    }
}
