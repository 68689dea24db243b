//! Runs a script, which is the bundle of modules that `loom build` made. The bundle includes the SDK.
//!
//! The event loop, the SDK and the web's globals are written in TypeScript, in `guest-sdk/js`. This
//! folder loads the modules and implements the native functions that `guest-sdk/js/src/native.d.ts`
//! declares. A script and its interpreter are stored in the same component, so the interface between
//! them can change from one release to the next.

mod convert;
mod http;
mod kernel;
mod modules;
mod system;
mod urls;

use std::cell::OnceCell;

use modules::Bundle;
use rquickjs::{Context, Ctx, Error, Function, Object, Persistent, Result, Value};

use crate::{
    json,
    loom::{
        kernel::types::{Ending, Failure},
        script::section,
    },
};

/// QuickJS's limit on the stack. The linker reserves 1 MiB, and staying below that turns endless
/// recursion into a JavaScript error with a stack trace.
const MAX_STACK_BYTES: usize = 768 << 10;
/// The name of the global object that holds the native functions.
const NATIVE: &str = "__loom";

pub struct Script {
    bundle: &'static Bundle<'static>,
    context: Context,
    /// The exports of the SDK's `main.ts`.
    main: Persistent<Object<'static>>,
    /// The function that `load` in `main.ts` returned. It runs one flow or tool.
    runner: OnceCell<Persistent<Function<'static>>>,
}

impl Script {
    /// Reads the component's script and loads the SDK, without running any user code. Returns `None` if
    /// the component has no script.
    pub fn from_section(context: &Context) -> Option<Self> {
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
        let main = run_or_trap(context, |ctx| {
            let native = Object::new(ctx.clone())?;
            ctx.globals().prop(NATIVE, native.clone())?;
            kernel::register(&native)?;
            system::register(&native)?;
            urls::register(&native)?;
            http::register(&native)?;
            bundle.register(&native)?;
            let main = modules::module_exports(ctx, modules::MAIN_MODULE)?;
            bundle.preload(ctx)?;
            bundle.parse_ahead(ctx);
            Ok(Persistent::save(ctx, main))
        });
        Some(Self { bundle, context: context.clone(), main, runner: OnceCell::new() })
    }

    /// Returns the JSON description of the script's flows or tools. `role` is `"flow"` or `"tool"`.
    pub fn describe(&self, role: &str) -> String {
        run_or_trap(&self.context, |ctx| {
            self.main_function(ctx, "describe")?.call((role, &self.bundle.entry))
        })
    }

    /// Runs the script's top level, unless it has already run here or before the image was saved.
    /// Returns the function that runs one flow or tool.
    pub fn load_once(&self, role: &str) -> &Persistent<Function<'static>> {
        self.runner.get_or_init(|| {
            run_or_trap(&self.context, |ctx| {
                let runner: Function<'_> =
                    self.main_function(ctx, "load")?.call((role, &self.bundle.entry))?;
                Ok(Persistent::save(ctx, runner))
            })
        })
    }

    pub fn run(&self, role: &str, id: String, input: String) -> std::result::Result<Ending, Failure> {
        let runner = self.load_once(role).clone();
        run_or_trap(&self.context, |ctx| {
            let ending: Object<'_> = runner.restore(ctx)?.call((id, input))?;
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

    fn main_function<'js>(&self, ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
        self.main.clone().restore(ctx)?.get(name)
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
