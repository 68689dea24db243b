//! Compiles one file of a script: checks its syntax, strips its types, and lists its imports and exports.

use std::{collections::BTreeMap, path::Path};

use oxc::{
    allocator::Allocator,
    ast::ast::Program,
    codegen::{Codegen, CodegenOptions, CommentOptions},
    diagnostics::{Diagnostics, Severity},
    parser::{ParseOptions, Parser},
    semantic::SemanticBuilder,
    span::SourceType,
    transformer::{TransformOptions, Transformer},
};
use serde::Serialize;

use super::{
    error::SourceError,
    exports::Exports,
    imports::{self, Found, Import},
};

/// One JavaScript, TypeScript or JSON file in a bundle.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScriptModule {
    /// The JavaScript that the interpreter runs.
    pub(super) code: String,
    pub(super) is_commonjs: bool,
    /// True if the file is in a `node_modules` folder.
    #[serde(skip)]
    pub(super) is_in_package: bool,
    /// Maps each import's specifier to the name of a module in the bundle.
    #[serde(rename = "imports")]
    pub(super) resolved: BTreeMap<String, String>,
    /// Each entry is a line and column in `code`, followed by the matching line and column in `source`.
    /// All count from 1. The map is empty if the positions are the same in both.
    #[serde(rename = "map")]
    pub(super) source_map: Vec<[u32; 4]>,
    /// The file as the user wrote it.
    #[serde(skip)]
    pub(super) source: String,
    #[serde(skip)]
    pub(super) imports: Vec<Import>,
    /// See [`Found::sets_globals`].
    #[serde(skip)]
    pub(super) sets_globals: bool,
    /// `None` for a CommonJS module, whose exports are known only after it has run.
    #[serde(skip)]
    pub(super) exports: Option<Exports>,
}

impl ScriptModule {
    /// Compiles `source`, which is the text of the file at `path`. The caller fills in `resolved`.
    pub(super) fn compile(
        path: &Path,
        source: String,
        transform: &TransformOptions,
    ) -> Result<Self, SourceError> {
        let lowercase_path = path.as_os_str().to_ascii_lowercase();
        if Path::new(&lowercase_path).extension().is_some_and(|extension| extension == "json") {
            return Self::from_json(source);
        }
        let source_type = SourceType::from_path(lowercase_path).unwrap_or_default();
        let allocator = Allocator::default();
        let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
        let parsed =
            Parser::new(&allocator, &source, source_type.with_jsx(false)).with_options(options).parse();
        fail_on_error(&parsed.diagnostics)?;
        let mut program = parsed.program;
        let record = parsed.module_record;
        let analysis = SemanticBuilder::new_compiler()
            .with_enum_eval(true)
            .with_check_syntax_error(true)
            .build(&program);
        fail_on_error(&analysis.diagnostics)?;
        let scoping = analysis.semantic.into_scoping();
        let is_commonjs = !program.source_type.is_module();

        let Output { code, source_map } = if source_type.is_typescript() {
            let transformer = Transformer::new(&allocator, path, transform);
            fail_on_error(&transformer.build_with_scoping(scoping, &mut program).diagnostics)?;
            program.hashbang = None;
            print(&program, path)
        } else {
            Output { code: comment_out_hashbang(&source), source_map: Vec::new() }
        };

        // The types are stripped by this point, so imports of types are not found.
        let Found { imports, sets_globals } = imports::find(&program, is_commonjs)?;
        let exports = if is_commonjs {
            None
        } else if source_type.is_typescript() {
            // The parser's record cannot tell every type from a value, so the stripped code is parsed too.
            let stripped = Parser::new(&allocator, &code, SourceType::mjs()).parse();
            Some(Exports::new(&record, &stripped.module_record))
        } else {
            Some(Exports::new(&record, &record))
        };
        Ok(Self { code, is_commonjs, source_map, source, imports, sets_globals, exports, ..Self::default() })
    }

    fn from_json(source: String) -> Result<Self, SourceError> {
        if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&source) {
            let line_start: usize = source.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
            let offset = line_start + error.column().saturating_sub(1);
            let message = format!("invalid JSON: {error}");
            return Err(SourceError::new(offset as u32, message, "correct the syntax here"));
        }
        let code = format!("module.exports = __loom.parseJson({});", serde_json::Value::from(source));
        Ok(Self { code, is_commonjs: true, ..Self::default() })
    }
}

/// The [`ScriptModule`] fields of the same names.
struct Output {
    code: String,
    source_map: Vec<[u32; 4]>,
}

/// Prints `program` as JavaScript, with no comments or indentation.
fn print(program: &Program<'_>, path: &Path) -> Output {
    let options = CodegenOptions {
        comments: CommentOptions::disabled(),
        source_map_path: Some(path.into()),
        indent_width: 0,
        ..CodegenOptions::default()
    };
    let printed = Codegen::new().with_options(options).build(program);
    let mut source_map = Vec::new();
    if let Some(map) = &printed.map {
        for token in map.get_tokens() {
            let from_zero =
                [token.get_dst_line(), token.get_dst_col(), token.get_src_line(), token.get_src_col()];
            source_map.push(from_zero.map(|number| number + 1));
        }
    }
    Output { code: printed.code, source_map }
}

/// `#!` is valid only at the very start of a file, but the interpreter wraps a CommonJS module in a function.
fn comment_out_hashbang(source: &str) -> String {
    match source.strip_prefix("#!") {
        Some(rest) => format!("//{rest}"),
        None => source.into(),
    }
}

fn fail_on_error(diagnostics: &Diagnostics) -> Result<(), SourceError> {
    match diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error) {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
