//! QuickJS as a component. The host uses it in one of two ways.
//!
//! - On its own, the component is the tool `loom.sandbox`, which runs one [`untrusted`] script.
//! - With a bundled [`script`] appended to it, the component exports that script's flows and tools.
//!
//! An instance serves one call and is then discarded. Each instance starts from an [`image`], which is
//! a snapshot of an instance that was set up earlier.
//!
//! This crate enforces no limits. The host limits time, memory and access from outside, so code that
//! takes over the interpreter gains nothing.

mod clock;
mod image;
mod json;
mod script;
mod untrusted;

use std::cell::OnceCell;

use exports::loom::{
    kernel::{flow, tool},
    script::startup,
};
use loom::kernel::types::{Ending, Failure, Outcome};
use rquickjs::{Context, Ctx, Object, Runtime, function::Func};
use script::Script;
use wasip2::random::insecure::get_insecure_random_u64;

wit_bindgen::generate!({
    path: ["../wit", "wit"],
    world: "loom:script/interpreter",
    generate_all,
});

struct Interpreter;

export!(Interpreter);

/// What `prepare` sets up. It is never freed, because the host drops the whole instance, which is faster.
struct State {
    context: Context,
    /// `None` if the component is `loom.sandbox`.
    script: Option<Script>,
}

thread_local! {
    static STATE: OnceCell<&'static State> = const { OnceCell::new() };
}

fn state() -> &'static State {
    STATE.with(|state| *state.get().expect("the host has called `resume`"))
}

impl startup::Guest for Interpreter {
    fn prepare() {
        image::save_after(|| {
            let runtime = Runtime::new().expect("running out of memory traps");
            let context = Context::full(&runtime).expect("running out of memory traps");
            context.with(|ctx| patch_builtins(&ctx)).expect("running out of memory traps");
            let script = Script::from_section(&context);
            // Otherwise each instance would start with a garbage collection.
            runtime.run_gc();
            runtime.set_gc_threshold(2 * runtime.memory_usage().malloc_size as usize + (512 << 10));
            let state: &State = Box::leak(Box::new(State { context, script }));
            STATE.with(|cell| _ = cell.set(state));
        });
    }

    fn load(as_flow: bool) {
        image::save_after(|| {
            image::restore();
            if let Some(script) = &state().script {
                script.load_once(if as_flow { "flow" } else { "tool" });
            }
        });
    }

    fn resume() {
        image::restore();
        clock::start();
    }
}

fn patch_builtins(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    // Every random number comes from the host. A generator's state in here would be shared through the
    // image, and the host reseeds a flow's numbers at each syscall.
    let random = Func::from(|| (get_insecure_random_u64() >> 11) as f64 / (1u64 << 53) as f64);
    ctx.globals().get::<_, Object<'_>>("Math")?.set("random", random)?;
    clock::add_performance(ctx)?;
    json::add_bigint_to_json(ctx)
}

impl flow::Guest for Interpreter {
    fn describe() -> String {
        match &state().script {
            Some(script) => script.describe("flow"),
            None => "[]".into(),
        }
    }

    fn run(id: String, input: String) -> Result<Ending, Failure> {
        let script = state().script.as_ref().expect("only a script has flows");
        script.run("flow", id, input)
    }
}

impl tool::Guest for Interpreter {
    fn describe() -> String {
        match &state().script {
            Some(script) => script.describe("tool"),
            None => r#"[{"id": "loom.sandbox"}]"#.into(),
        }
    }

    fn call(id: String, input: String) -> Outcome {
        let State { context, script } = state();
        let Some(script) = script else { return context.with(|ctx| untrusted::call(&ctx, &input)) };
        match script.run("tool", id, input)? {
            Ending::Completed(output) | Ending::Continued(output) => Ok(output),
        }
    }
}
