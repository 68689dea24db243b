//! Loading a script's modules. Imports were resolved when it was built.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use rquickjs::{
    Ctx, Exception, Function, Module, Object, Result, Value,
    context::EvalOptions,
    function::Func,
    loader::{ImportAttributes, Loader, Resolver},
    module::Declared,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::native;

/// As `host/build/src/script` writes it.
#[derive(Deserialize)]
pub struct Bundle<'a> {
    pub entry: String,
    #[serde(borrow)]
    modules: BTreeMap<String, Source<'a>>,
}

/// Most modules of a large package are never needed, so each part is decoded only when it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source<'a> {
    #[serde(borrow)]
    code: &'a RawValue,
    is_commonjs: bool,
    imports: BTreeMap<String, String>,
    map: &'a RawValue,
    /// A line and column of `code`, then those of the file that it was made from.
    #[serde(skip)]
    places: OnceCell<Vec<[u32; 4]>>,
}

fn decode<'a, T: Deserialize<'a>>(value: &'a RawValue) -> T {
    serde_json::from_str(value.get()).expect("`loom build` wrote it")
}

/// The importer of a module that is asked for by its own name.
const BY_NAME: &str = "loom:by-name";

impl Bundle<'static> {
    pub fn add<'js>(&'static self, native: &Object<'js>) -> Result<()> {
        let resolve =
            |ctx: Ctx<'js>, from: String, specifier: String| self.resolve_in(&ctx, &from, &specifier);
        native.set("resolve", Func::from(resolve))?;
        native.set("namespace", Func::from(|ctx: Ctx<'js>, name: String| namespace(&ctx, &name)))?;
        native.set("commonJs", Func::from(|ctx: Ctx<'js>, name: String| self.commonjs(&ctx, name)))?;
        native.set(
            "locate",
            Func::from(|name: String, line: u32, column: u32| self.locate(&name, line, column)),
        )
    }

    /// Parses the first module and all that it imports, unless loading one of those would run it.
    pub fn parse_ahead(&self, ctx: &Ctx<'_>) {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![&self.entry]);
        while let Some(name) = waiting.pop() {
            if self.modules[name].is_commonjs {
                return;
            } else if seen.insert(name) {
                waiting.extend(self.modules[name].imports.values());
            }
        }
        let code: String = decode(self.modules[&self.entry].code);
        // A mistake is found again, and reported, when the module is imported.
        if Module::declare(ctx.clone(), &*self.entry, code).is_err() {
            ctx.catch();
        }
    }

    fn resolve_in(&self, ctx: &Ctx<'_>, from: &str, specifier: &str) -> Result<String> {
        let name = match from {
            BY_NAME => self.modules.get_key_value(specifier).map(|(name, _)| name),
            _ => self.modules.get(from).and_then(|module| module.imports.get(specifier)),
        };
        let message = || {
            format!(
                "cannot find `{specifier}` from {from}: a script holds only the modules that it names with \
                 a plain string, and none of Node's"
            )
        };
        name.cloned().ok_or_else(|| Exception::throw_message(ctx, &message()))
    }

    /// The function that fills a CommonJS module's exports, or `undefined` for an ES module.
    fn commonjs<'js>(&self, ctx: &Ctx<'js>, name: String) -> Result<Option<Value<'js>>> {
        let Some(module) = self.modules.get(&name).filter(|it| it.is_commonjs) else { return Ok(None) };
        let mut options = EvalOptions::default();
        (options.strict, options.filename) = (false, Some(name));
        // On the wrapper's own line, so that line numbers are the file's.
        let code = format!("(function (exports, require, module) {{{}\n}})", decode::<String>(module.code));
        ctx.eval_with_options(code, options)
    }

    /// Where the user wrote what is at this line and column.
    fn locate(&self, name: &str, line: u32, column: u32) -> String {
        let places = self.modules.get(name).map_or(&[][..], |it| it.places.get_or_init(|| decode(it.map)));
        let after = places.partition_point(|place| (place[0], place[1]) <= (line, column));
        let [.., line, column] = *places[..after].last().unwrap_or(&[0, 0, line, column]);
        format!("{name}:{line}:{column}")
    }
}

/// An ES module's exports, evaluating it first if need be.
pub fn namespace<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Object<'js>> {
    let code = format!("export * as exports from {};", serde_json::Value::from(name));
    let (module, done) = Module::declare(ctx.clone(), BY_NAME, code)?.eval()?;
    let awaits = || Exception::throw_message(ctx, &format!("{name} awaits at its top level, so import it"));
    done.result::<()>().ok_or_else(awaits)??;
    module.get("exports")
}

impl Resolver for &'static Bundle<'static> {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        from: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        self.resolve_in(ctx, from, specifier)
    }
}

impl Loader for &'static Bundle<'static> {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js, Declared>> {
        let code: String = match &self.modules[name] {
            Source { is_commonjs: true, .. } => {
                native(ctx)?.get::<_, Function<'_>>("asEsModule")?.call((name,))?
            }
            module => decode(module.code),
        };
        Module::declare(ctx.clone(), name, code)
    }
}
