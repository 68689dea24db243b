//! Finds the imports in a module's syntax tree.

use oxc::{
    ast::ast::{
        AssignmentExpression, BinaryOperator, BindingIdentifier, CallExpression, Decorator,
        ExportAllDeclaration, ExportFromDeclaration, Expression, ExpressionStatement, ImportDeclaration,
        ImportDeclarationSpecifier, ImportExpression, Program, StringLiteral,
    },
    ast_visit::{Visit, walk},
    span::GetSpan,
};

use super::error::SourceError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ImportKind {
    /// An `import` or an `export … from`.
    Static,
    /// A call of `import()`.
    Dynamic,
    /// A call of `require`.
    Require,
}

/// One place where a module names another module.
pub(super) struct Import {
    /// If the specifier has a variable part, this is the text before that part.
    pub(super) specifier: String,
    /// If the specifier has a variable part, this is the text after that part.
    pub(super) pattern_suffix: Option<String>,
    /// The specifier's position in the file, in bytes.
    pub(super) offset: u32,
    pub(super) kind: ImportKind,
    /// True if the specifier may not name a module at all. The build then succeeds without that module.
    pub(super) is_guess: bool,
    pub(super) names: Vec<ImportedName>,
    /// True for `import * as`, `export *` and `import()`.
    pub(super) takes_all_names: bool,
    /// True if the importer takes nothing from the module, and so wants only its side effects.
    pub(super) is_bare: bool,
    /// True if an ES module calls a `require` that it does not define, as code that is written for a bundler may.
    pub(super) needs_require_defined: bool,
}

/// A name that the imported module must export.
pub(super) struct ImportedName {
    pub(super) name: String,
    /// The name's position in the importing file, in bytes.
    pub(super) offset: u32,
}

impl Import {
    pub(super) fn new(kind: ImportKind, specifier: String, offset: u32) -> Self {
        Self {
            specifier,
            pattern_suffix: None,
            offset,
            kind,
            is_guess: false,
            names: Vec::new(),
            takes_all_names: kind == ImportKind::Dynamic,
            is_bare: false,
            needs_require_defined: false,
        }
    }

    /// Describes a call of `import()` or `require`. Returns `None` if `argument` has more than one variable part.
    fn of_call(kind: ImportKind, argument: &Expression<'_>) -> Option<Self> {
        let mut texts = vec![String::new()];
        collect_fixed_texts(argument, &mut texts);
        let (specifier, pattern_suffix) = match texts.as_slice() {
            [whole] => (whole.clone(), None),
            [prefix, suffix] => (prefix.clone(), Some(suffix.clone())),
            _ => return None,
        };
        Some(Self { pattern_suffix, ..Self::new(kind, specifier, argument.span().start) })
    }
}

pub(super) struct Found {
    pub(super) imports: Vec<Import>,
    /// True if the module assigns to a global or to an environment variable, which a later import may read.
    pub(super) sets_globals: bool,
}

/// Lists the imports of `program`. The same pass rejects decorators, which the interpreter cannot parse.
pub(super) fn find(program: &Program<'_>, is_commonjs: bool) -> Result<Found, SourceError> {
    let mut finder = ImportFinder {
        sets_globals: false,
        is_commonjs,
        creates_require: program.source_text.contains("createRequire"),
        declares_require: false,
        imports: Vec::new(),
        first_decorator_offset: None,
    };
    finder.visit_program(program);
    if let Some(offset) = finder.first_decorator_offset {
        let fix = "call the decorator as a plain function";
        return Err(SourceError::new(offset, "decorators are not supported", fix));
    }
    let mut imports = finder.imports;
    // A module that tests for `require` can do without it.
    if finder.declares_require || program.source_text.contains("typeof require") {
        imports.retain(|import| !import.needs_require_defined);
    }
    Ok(Found { imports, sets_globals: finder.sets_globals })
}

/// Appends the fixed texts of a string expression to `texts`. Each variable part starts a new text.
fn collect_fixed_texts(expression: &Expression<'_>, texts: &mut Vec<String>) {
    fn append(texts: &mut [String], text: &str) {
        if let Some(last) = texts.last_mut() {
            last.push_str(text);
        }
    }
    match expression.get_inner_expression() {
        Expression::StringLiteral(literal) => append(texts, literal.value.as_str()),
        Expression::TemplateLiteral(template) => {
            for (index, element) in template.quasis.iter().enumerate() {
                if index > 0 {
                    texts.push(String::new());
                }
                append(texts, element.value.cooked.unwrap_or(element.value.raw).as_str());
            }
        }
        Expression::BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
            collect_fixed_texts(&sum.left, texts);
            collect_fixed_texts(&sum.right, texts);
        }
        _ => texts.push(String::new()),
    }
}

struct ImportFinder {
    is_commonjs: bool,
    /// True if the module may call `createRequire` of `node:module`.
    creates_require: bool,
    /// True if any variable in the module is named `require`.
    declares_require: bool,
    sets_globals: bool,
    imports: Vec<Import>,
    first_decorator_offset: Option<u32>,
}

impl ImportFinder {
    fn add_static(&mut self, specifier: &StringLiteral<'_>, names: Vec<ImportedName>, takes_all_names: bool) {
        let import = Import::new(ImportKind::Static, specifier.value.to_string(), specifier.span.start);
        let is_bare = names.is_empty() && !takes_all_names;
        self.imports.push(Import { names, takes_all_names, is_bare, ..import });
    }

    fn add_if_require(&mut self, callee: &Expression<'_>, argument: &Expression<'_>) {
        let is_require = callee.is_specific_id("require");
        let (is_guess, needs_require_defined) = if is_require && self.is_commonjs {
            (false, false)
        } else if is_require && !self.creates_require {
            (true, true)
        } else if self.may_be_require(callee) {
            (true, false)
        } else {
            return;
        };
        if let Some(import) = Import::of_call(ImportKind::Require, argument) {
            self.imports.push(Import { is_guess, needs_require_defined, ..import });
        }
    }

    /// True if `callee` looks like `require.resolve`, or like `require` under another name.
    fn may_be_require(&self, callee: &Expression<'_>) -> bool {
        match callee {
            // Bundlers give this name to `require` when they turn CommonJS into an ES module.
            Expression::Identifier(function) if function.name.as_str() == "__require" => true,
            Expression::Identifier(function) if self.creates_require => {
                let name = function.name.as_str();
                !name.contains("createRequire") && name.to_ascii_lowercase().contains("require")
            }
            Expression::Identifier(function) => {
                self.is_commonjs && function.name.as_str().ends_with("Require")
            }
            Expression::CallExpression(inner) => inner.callee.is_specific_id("createRequire"),
            _ => callee.is_specific_member_access("require", "resolve"),
        }
    }
}

impl<'a> Visit<'a> for ImportFinder {
    fn visit_decorator(&mut self, decorator: &Decorator<'a>) {
        self.first_decorator_offset.get_or_insert(decorator.span.start);
    }

    fn visit_binding_identifier(&mut self, identifier: &BindingIdentifier<'a>) {
        self.declares_require |= identifier.name.as_str() == "require";
    }

    fn visit_import_declaration(&mut self, declaration: &ImportDeclaration<'a>) {
        let mut names = Vec::new();
        let mut takes_all_names = false;
        for item in declaration.specifiers.iter().flatten() {
            match item {
                ImportDeclarationSpecifier::ImportSpecifier(item) => {
                    names.push(ImportedName { name: item.imported.to_string(), offset: item.span.start });
                }
                ImportDeclarationSpecifier::ImportDefaultSpecifier(item) => {
                    names.push(ImportedName { name: "default".into(), offset: item.span.start });
                }
                ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => takes_all_names = true,
            }
        }
        self.add_static(&declaration.source, names, takes_all_names);
    }

    fn visit_export_from_declaration(&mut self, declaration: &ExportFromDeclaration<'a>) {
        let mut names = Vec::new();
        for item in &declaration.specifiers {
            names.push(ImportedName { name: item.local.name().to_string(), offset: item.span.start });
        }
        self.add_static(&declaration.source, names, false);
    }

    fn visit_export_all_declaration(&mut self, declaration: &ExportAllDeclaration<'a>) {
        self.add_static(&declaration.source, Vec::new(), true);
    }

    fn visit_expression_statement(&mut self, statement: &ExpressionStatement<'a>) {
        let first_new = self.imports.len();
        walk::walk_expression_statement(self, statement);
        let discarded = match statement.expression.get_inner_expression() {
            Expression::AwaitExpression(awaiting) => awaiting.argument.get_inner_expression(),
            expression => expression,
        };
        let is_import = matches!(discarded, Expression::ImportExpression(_))
            || matches!(discarded, Expression::CallExpression(call) if call.callee.is_specific_id("require"));
        if is_import && let Some(import) = self.imports.get_mut(first_new) {
            import.is_bare = true;
        }
    }

    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        if let Some(member) = assignment.left.as_member_expression() {
            let object = member.object().get_inner_expression();
            self.sets_globals |= object.is_specific_member_access("process", "env")
                || ["globalThis", "global", "self"].iter().any(|name| object.is_specific_id(name));
        }
        walk::walk_assignment_expression(self, assignment);
    }

    fn visit_import_expression(&mut self, expression: &ImportExpression<'a>) {
        self.imports.extend(Import::of_call(ImportKind::Dynamic, &expression.source));
        walk::walk_import_expression(self, expression);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if call.arguments.len() == 1
            && let Some(argument) = call.arguments[0].as_expression()
        {
            self.add_if_require(&call.callee, argument);
        }
        walk::walk_call_expression(self, call);
    }
}
