//! Finds the imports in a module's syntax tree.

use oxc::{
    ast::ast::{
        CallExpression, Decorator, ExportAllDeclaration, ExportFromDeclaration, Expression,
        ImportDeclaration, ImportDeclarationSpecifier, ImportExpression, Program, StringLiteral,
    },
    ast_visit::{Visit, walk},
};

use super::error::SourceError;

/// An `import`, an `export … from`, or a call of `import()` or `require` with a string literal.
pub(super) struct Import {
    pub(super) specifier: String,
    /// The specifier's position in the file, in bytes.
    pub(super) offset: u32,
    /// True for `import()` and `require`, which the program may never call.
    pub(super) is_dynamic: bool,
    pub(super) names: Vec<ImportedName>,
}

/// A name that the imported module must export.
pub(super) struct ImportedName {
    pub(super) name: String,
    /// The name's position in the importing file, in bytes.
    pub(super) offset: u32,
}

/// Lists the imports of `program`. The same pass rejects decorators, which the interpreter cannot parse.
pub(super) fn find(program: &Program<'_>, is_commonjs: bool) -> Result<Vec<Import>, SourceError> {
    let mut finder = ImportFinder { is_commonjs, imports: Vec::new(), first_decorator_offset: None };
    finder.visit_program(program);
    if let Some(offset) = finder.first_decorator_offset {
        let fix = "call the decorator as a plain function";
        return Err(SourceError::new(offset, "decorators are not supported", fix));
    }
    Ok(finder.imports)
}

struct ImportFinder {
    is_commonjs: bool,
    imports: Vec<Import>,
    first_decorator_offset: Option<u32>,
}

impl ImportFinder {
    fn add_static(&mut self, specifier: &StringLiteral<'_>, names: Vec<ImportedName>) {
        self.imports.push(Import::new(specifier, names));
    }

    fn add_dynamic(&mut self, specifier: &StringLiteral<'_>) {
        self.imports.push(Import { is_dynamic: true, ..Import::new(specifier, Vec::new()) });
    }
}

impl Import {
    fn new(specifier: &StringLiteral<'_>, names: Vec<ImportedName>) -> Self {
        Self {
            specifier: specifier.value.to_string(),
            offset: specifier.span.start,
            is_dynamic: false,
            names,
        }
    }
}

impl<'a> Visit<'a> for ImportFinder {
    fn visit_decorator(&mut self, decorator: &Decorator<'a>) {
        self.first_decorator_offset.get_or_insert(decorator.span.start);
    }

    fn visit_import_declaration(&mut self, declaration: &ImportDeclaration<'a>) {
        let mut names = Vec::new();
        for item in declaration.specifiers.iter().flatten() {
            match item {
                ImportDeclarationSpecifier::ImportSpecifier(item) => {
                    names.push(ImportedName { name: item.imported.to_string(), offset: item.span.start });
                }
                ImportDeclarationSpecifier::ImportDefaultSpecifier(item) => {
                    names.push(ImportedName { name: "default".into(), offset: item.span.start });
                }
                ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => {}
            }
        }
        self.add_static(&declaration.source, names);
    }

    fn visit_export_from_declaration(&mut self, declaration: &ExportFromDeclaration<'a>) {
        let mut names = Vec::new();
        for item in &declaration.specifiers {
            names.push(ImportedName { name: item.local.name().to_string(), offset: item.span.start });
        }
        self.add_static(&declaration.source, names);
    }

    fn visit_export_all_declaration(&mut self, declaration: &ExportAllDeclaration<'a>) {
        self.add_static(&declaration.source, Vec::new());
    }

    fn visit_import_expression(&mut self, expression: &ImportExpression<'a>) {
        if let Expression::StringLiteral(specifier) = &expression.source {
            self.add_dynamic(specifier);
        }
        walk::walk_import_expression(self, expression);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if self.is_commonjs
            && let Some(specifier) = call.common_js_require()
        {
            self.add_dynamic(specifier);
        }
        walk::walk_call_expression(self, call);
    }
}
