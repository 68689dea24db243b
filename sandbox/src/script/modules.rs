//! Loads a script's modules from its bundle. `loom build` has already resolved the imports.

use std::{cell::OnceCell, collections::BTreeMap};

use rquickjs::{
    Ctx, Exception, Module, Object, Result, Value,
    context::EvalOptions,
    function::Func,
    loader::{ImportAttributes, Loader, Resolver},
    module::Declared,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::sdk_callback;

/// The format that `host/build/src/script` writes.
#[derive(Deserialize)]
pub struct Bundle<'a> {
    pub entry: String,
    /// Maps each global to the module that exports it.
    globals: BTreeMap<String, String>,
    /// The SDK's modules that the script probably uses.
    preload: Vec<String>,
    /// The steps of the top level, for the SDK's `top-level.ts`.
    #[serde(borrow)]
    pub steps: &'a RawValue,
    #[serde(borrow)]
    modules: BTreeMap<String, ScriptModule<'a>>,
}

/// Most modules of a large package are never used, so `code` and `map` are decoded only when needed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScriptModule<'a> {
    #[serde(borrow)]
    code: &'a RawValue,
    is_commonjs: bool,
    /// Maps each import's specifier to the name of a module in the bundle.
    imports: BTreeMap<String, String>,
    map: &'a RawValue,
    /// `map`, decoded. Each entry is a line and column in `code`, followed by the matching line and
    /// column in the user's file.
    #[serde(skip)]
    source_map: OnceCell<Vec<[u32; 4]>>,
}

fn decode<'a, T: Deserialize<'a>>(value: &'a RawValue) -> T {
    serde_json::from_str(value.get()).expect("`loom build` wrote the bundle")
}

/// The name of the generated module through which [`module_exports`] imports. Its specifier is already
/// the name of a module in the bundle.
const BY_NAME_IMPORTER: &str = "loom:by-name";
/// The SDK's entry point. It too imports the script's modules by their names.
pub const MAIN_MODULE: &str = "loom:main.js";

impl Bundle<'static> {
    pub fn register<'js>(&'static self, native: &Object<'js>) -> Result<()> {
        let resolve = |ctx: Ctx<'js>, importer: String, specifier: String| {
            self.resolve_import(&ctx, &importer, &specifier)
        };
        let exports = |ctx: Ctx<'js>, name: String| module_exports(&ctx, &name);
        let factory = |ctx: Ctx<'js>, name: String| self.commonjs_factory(&ctx, name);
        let position = |name: String, line: u32, column: u32| self.source_position(&name, line, column);
        native.set("globals", self.globals.clone())?;
        native.set("resolve", Func::from(resolve))?;
        native.set("moduleExports", Func::from(exports))?;
        native.set("commonJsFactory", Func::from(factory))?;
        native.set("sourcePosition", Func::from(position))
    }

    /// Runs the SDK's modules that the script probably uses, so that no call has to parse them.
    pub fn preload(&self, ctx: &Ctx<'_>) -> Result<()> {
        self.preload.iter().try_for_each(|name| module_exports(ctx, name).map(drop))
    }

    fn resolve_import(&self, ctx: &Ctx<'_>, importer: &str, specifier: &str) -> Result<String> {
        let name = match importer {
            BY_NAME_IMPORTER | MAIN_MODULE if let Some((name, _)) = self.modules.get_key_value(specifier) => {
                Some(name)
            }
            _ => self.modules.get(importer).and_then(|module| module.imports.get(specifier)),
        };
        let Some(name) = name else {
            let message = format!(
                "cannot find `{specifier}` from {importer}: a script can load only modules that it names \
                 with a string literal"
            );
            return Err(Exception::throw_message(ctx, &message));
        };
        Ok(name.clone())
    }

    /// Wraps a CommonJS module in a function that fills in its exports. Returns `None` for an ES module.
    fn commonjs_factory<'js>(&self, ctx: &Ctx<'js>, name: String) -> Result<Option<Value<'js>>> {
        let Some(module) = self.modules.get(&name).filter(|module| module.is_commonjs) else {
            return Ok(None);
        };
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(name);
        // The code starts on the wrapper's first line, so that its line numbers do not shift.
        let code = format!("(function (exports, require, module) {{{}\n}})", decode::<String>(module.code));
        ctx.eval_with_options(code, options)
    }

    /// Translates a position in a module's code to `file:line:column` in the file that the user wrote.
    fn source_position(&self, name: &str, line: u32, column: u32) -> String {
        let source_map: &[_] = match self.modules.get(name) {
            Some(module) => module.source_map.get_or_init(|| decode(module.map)),
            None => &[],
        };
        let end = source_map
            .partition_point(|&[code_line, code_column, ..]| (code_line, code_column) <= (line, column));
        match source_map[..end].last() {
            Some([.., source_line, source_column]) => format!("{name}:{source_line}:{source_column}"),
            None => format!("{name}:{line}:{column}"),
        }
    }
}

/// Returns an ES module's exports. Evaluates the module first if it has not run yet.
pub fn module_exports<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Object<'js>> {
    let code = format!("export * as exports from {};", serde_json::Value::from(name));
    let (module, evaluation) = Module::declare(ctx.clone(), BY_NAME_IMPORTER, code)?.eval()?;
    let Some(result) = evaluation.result::<()>() else {
        let message = format!("{name} uses top-level await, so it cannot be required; use `import`");
        return Err(Exception::throw_message(ctx, &message));
    };
    result?;
    module.get("exports")
}

impl Resolver for &'static Bundle<'static> {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        self.resolve_import(ctx, importer, specifier)
    }
}

impl Loader for &'static Bundle<'static> {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js, Declared>> {
        let module = &self.modules[name];
        let code: String = if module.is_commonjs {
            sdk_callback(ctx, "asEsModule")?.call((name,))?
        } else {
            decode(module.code)
        };
        Module::declare(ctx.clone(), name, code)
    }
}
