//! A script: the modules that `loom build` gathered, the SDK's among them.
//!
//! The event loop, the SDK and the web's globals are JavaScript, in `guest-sdk/js`. This side loads
//! modules, and gives them the calls that `guest-sdk/js/src/native.d.ts` declares. A script and its
//! interpreter travel in one file, so nothing between them has to stay as it is.

mod http;
mod kernel;
mod modules;
mod system;

use std::cell::OnceCell;

use rquickjs::{Context, Ctx, Error, Function, Object, Persistent, Result, Value};

use crate::{
    json,
    loom::{
        kernel::types::{Ending, Failure},
        script::section,
    },
};

/// Below the 1 MiB that the linker gives, so that endless recursion is an error with a trace.
const STACK: usize = 768 << 10;

pub struct Script {
    bundle: &'static modules::Bundle<'static>,
    context: Context,
    /// The SDK's main module.
    main: Persistent<Object<'static>>,
    loaded: OnceCell<Persistent<Function<'static>>>,
}

impl Script {
    /// Loads the SDK, and runs nothing of the user's.
    pub fn joined(context: &Context) -> Option<Self> {
        let bundle = serde_json::from_slice(section::read()?.leak()).expect("`loom build` wrote it");
        let (bundle, runtime): (&modules::Bundle<'_>, _) = (Box::leak(Box::new(bundle)), context.runtime());
        runtime.set_max_stack_size(STACK);
        runtime.set_loader(bundle, bundle);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
            let track =
                || native(&ctx)?.get::<_, Function<'_>>("onRejection")?.call((promise, reason, is_handled));
            track().unwrap_or_else(|_| drop(ctx.catch()));
        })));
        let main = or_trap(context, |ctx| {
            let native = Object::new(ctx.clone())?;
            ctx.globals().prop(NATIVE, native.clone())?;
            for add in [kernel::add, system::add, http::add] {
                add(&native)?;
            }
            bundle.add(&native)?;
            let main = modules::namespace(ctx, "loom:main.ts")?;
            bundle.parse_ahead(ctx);
            Ok(Persistent::save(ctx, main))
        });
        Some(Self { bundle, context: context.clone(), main, loaded: OnceCell::new() })
    }

    pub fn describe(&self, role: &str) -> String {
        self.with(|main| main.get::<_, Function<'_>>("describe")?.call((role, &self.bundle.entry)))
    }

    /// What runs one flow or tool, once the script's top level has run, here or for an image.
    pub fn loaded(&self, role: &str) -> &Persistent<Function<'static>> {
        self.loaded.get_or_init(|| {
            self.with(|main| {
                let run: Function<'_> =
                    main.get::<_, Function<'_>>("load")?.call((role, &self.bundle.entry))?;
                Ok(Persistent::save(main.ctx(), run))
            })
        })
    }

    pub fn run(&self, role: &str, id: String, input: String) -> std::result::Result<Ending, Failure> {
        let run = self.loaded(role).clone();
        or_trap(&self.context, |ctx| {
            let ending: Object<'_> = run.restore(ctx)?.call((id, input))?;
            Ok(match (ending.get("completed")?, ending.get("continued")?) {
                (Some(output), _) => Ok(Ending::Completed(output)),
                (_, Some(input)) => Ok(Ending::Continued(input)),
                _ => Err(kernel::lift_failure(&ending.get("failed")?)?),
            })
        })
    }

    fn with<T>(&self, body: impl FnOnce(Object<'_>) -> Result<T>) -> T {
        or_trap(&self.context, |ctx| body(self.main.clone().restore(ctx)?))
    }
}

/// What `body` throws is printed, and traps.
fn or_trap<T>(context: &Context, body: impl FnOnce(&Ctx<'_>) -> Result<T>) -> T {
    context.with(|ctx| {
        body(&ctx).unwrap_or_else(|error| {
            let thrown = matches!(error, Error::Exception).then(|| json::text(ctx.catch()).ok());
            eprintln!("{}", thrown.flatten().unwrap_or_else(|| error.to_string()));
            std::process::abort()
        })
    })
}

/// The global that holds this side's functions.
const NATIVE: &str = "__loom";

fn native<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    ctx.globals().get(NATIVE)
}

/// A JavaScript object with these fields.
macro_rules! object {
    ($ctx:expr, { $($key:literal: $value:expr),* $(,)? }) => {{
        let object = rquickjs::Object::new($ctx.clone())?;
        $(object.set($key, $value)?;)*
        object
    }};
}
use object;

/// Any value, as `String` would write it.
struct Text(String);

impl<'js> rquickjs::FromJs<'js> for Text {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        json::text(value).map(Self)
    }
}

/// A `Uint8Array`.
struct Bytes(Vec<u8>);

impl<'js> rquickjs::FromJs<'js> for Bytes {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let array: rquickjs::TypedArray<'_, u8> = value.get()?;
        // SAFETY: the bytes are copied before any JavaScript can move them.
        Ok(Self(unsafe { array.as_bytes() }.unwrap_or_default().into()))
    }
}

impl<'js> rquickjs::IntoJs<'js> for Bytes {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        rquickjs::TypedArray::new_copy(ctx.clone(), self.0)?.into_js(ctx)
    }
}
