//! Runs a script, which is the bundle of modules that `loom build` made. The bundle includes the SDK.
//!
//! The event loop, the SDK and the web's globals are written in TypeScript, in `guest-sdk/js`. This
//! folder loads the modules and implements the native functions that `guest-sdk/js/src/native.d.ts`
//! declares. A script and its interpreter are stored in the same component, so the interface between
//! them can change from one release to the next.

mod classes;
mod compression;
mod convert;
#[cfg(feature = "crypto")]
mod crypto;
mod file_urls;
mod http;
#[cfg(feature = "intl")]
mod intl;
mod kernel;

mod modules;
mod promises;
mod snapshot;
mod system;
mod text;
mod urls;

use modules::Bundle;
use rquickjs::{Context, Ctx, Error, Function, Object, Persistent, Result, Value};

use crate::{
    json, locale_methods,
    loom::{
        kernel::types::{Ending, Failure},
        script::section,
    },
};

/// QuickJS's limit on the stack in linear memory, which has 2 MiB. Plain recursion reaches this before the host's
/// limit on the machine's stack, and so becomes a JavaScript error with a stack trace.
const MAX_STACK_BYTES: usize = 1792 << 10;
/// The name of the global object that holds the native functions.
const NATIVE: &str = "__loom";

pub struct Script {
    context: Context,
    /// The object that `load` in the SDK's `main.ts` returned.
    loaded: Persistent<Object<'static>>,
}

impl Script {
    /// Reads the component's script, and runs its top level except for `failed_steps`. `role` is `"flow"` or
    /// `"tool"`. Returns `None` if the component has no script.
    pub fn load(context: &Context, role: &str, failed_steps: Vec<u32>) -> Option<Self> {
        let bundle = serde_json::from_slice(section::read()?.leak()).expect("`loom build` wrote the bundle");
        let bundle: &Bundle<'_> = Box::leak(Box::new(bundle));
        let runtime = context.runtime();
        runtime.set_max_stack_size(MAX_STACK_BYTES);
        runtime.set_loader(bundle, bundle);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
            if report_rejection(&ctx, promise, reason, is_handled).is_err() {
                ctx.catch();
            }
        })));
        let loaded = run_or_trap(context, |ctx| {
            let native = Object::new(ctx.clone())?;
            ctx.globals().prop(NATIVE, native.clone())?;
            kernel::register(&native)?;
            system::register(&native)?;
            text::register(&native)?;
            compression::register(&native)?;
            urls::register(&native)?;
            promises::register(&native)?;
            classes::register(&native)?;
            http::register(&native)?;
            #[cfg(feature = "crypto")]
            crypto::register(&native)?;
            locale_methods::disable_in_bundle(ctx)?;
            #[cfg(feature = "intl")]
            intl::register(&native)?;
            bundle.register(&native)?;
            snapshot::register(&native)?;
            let main = modules::module_exports(ctx, modules::MAIN_MODULE)?;
            bundle.preload(ctx)?;
            let steps = json::parse(ctx, bundle.steps.get())?;
            let load: Function<'_> = main.get("load")?;
            let loaded: Object<'_> = load.call((role, &bundle.entry, steps, failed_steps))?;
            Ok(Persistent::save(ctx, loaded))
        });
        Some(Self { context: context.clone(), loaded })
    }

    /// Returns the JSON description of the script's flows or tools.
    pub fn describe(&self) -> String {
        run_or_trap(&self.context, |ctx| self.function(ctx, "describe")?.call(()))
    }

    pub fn run(&self, id: String, input: String) -> std::result::Result<Ending, Failure> {
        run_or_trap(&self.context, |ctx| {
            let ending: Object<'_> = self.function(ctx, "run")?.call((id, input))?;
            let result = if let Some(output) = ending.get("completed")? {
                Ok(Ending::Completed(output))
            } else if let Some(input) = ending.get("continued")? {
                Ok(Ending::Continued(input))
            } else {
                Err(convert::failure_from_js(&ending.get("failed")?)?)
            };
            Ok(result)
        })
    }

    fn function<'js>(&self, ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
        self.loaded.clone().restore(ctx)?.get(name)
    }
}

/// Runs `body` in `context`. If it throws, this prints the exception and traps.
fn run_or_trap<T>(context: &Context, body: impl FnOnce(&Ctx<'_>) -> Result<T>) -> T {
    context.with(|ctx| {
        body(&ctx).unwrap_or_else(|error| {
            let thrown = match error {
                Error::Exception => json::coerce_to_string(ctx.catch()).ok(),
                _ => None,
            };
            eprintln!("{}", thrown.unwrap_or_else(|| error.to_string()));
            std::process::abort()
        })
    })
}

/// Returns a callback that the SDK has set on the native object.
fn sdk_callback<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    ctx.globals().get::<_, Object<'js>>(NATIVE)?.get(name)
}

fn report_rejection<'js>(
    ctx: &Ctx<'js>,
    promise: Value<'js>,
    reason: Value<'js>,
    is_handled: bool,
) -> Result<()> {
    sdk_callback(ctx, "onRejection")?.call((promise, reason, is_handled))
}
