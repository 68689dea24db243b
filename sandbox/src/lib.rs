//! QuickJS as a component. The host uses it in one of two ways.
//!
//! - On its own, the component is the tool `loom.sandbox`, which runs one [`untrusted`] script.
//! - With a bundled [`script`] appended to it, the component exports that script's flows and tools.
//!
//! An instance serves one call and is then discarded. Each instance starts from a snapshot, which the
//! host took of the memory of an instance that had run `load`. A snapshot must hold no handle to a resource of
//! the host, such as standard output.
//!
//! This crate enforces no limits. The host limits time, memory and access from outside, so code that
//! takes over the interpreter gains nothing.

mod clock;
mod heap;
mod json;
mod locale_methods;
mod script;
mod untrusted;

use std::cell::OnceCell;

use exports::loom::{
    kernel::{flow, tool},
    snapshot::startup,
};
use loom::kernel::types::{Ending, Failure, Outcome};
use rquickjs::{Context, Ctx, Object, Runtime, function::Func};
use script::Script;
use wasip2::random::insecure::get_insecure_random_u64;

wit_bindgen::generate!({
    path: ["../wit", "wit"],
    world: "loom:snapshot/interpreter",
    generate_all,
});

/// A small call fits in this much memory.
const SPARE_HEAP_BYTES: usize = 512 << 10;

struct Interpreter;

export!(Interpreter);

/// What `load` sets up. It is never freed, because the host drops the whole instance, which is faster.
struct State {
    context: Context,
    /// `None` if the component is `loom.sandbox`.
    script: Option<Script>,
}

thread_local! {
    static STATE: OnceCell<&'static State> = const { OnceCell::new() };
}

/// Starts one call from the host.
fn begin_call() -> &'static State {
    clock::start();
    STATE.with(|state| *state.get().expect("the snapshot was taken after `load`"))
}

impl startup::Guest for Interpreter {
    fn load(as_flow: bool, failed_steps: Vec<u32>) {
        let runtime = Runtime::new().expect("running out of memory traps");
        // An untrusted script cannot catch a stack overflow. The host reports it as a limit.
        runtime.set_max_stack_size(0);
        clock::start();
        let context = Context::full(&runtime).expect("running out of memory traps");
        context.with(|ctx| patch_builtins(&ctx)).expect("running out of memory traps");
        let script = Script::load(&context, if as_flow { "flow" } else { "tool" }, failed_steps);
        if script.is_none() {
            context
                .with(|ctx| locale_methods::disable_in_sandbox(&ctx))
                .expect("running out of memory traps");
        }
        // Otherwise each instance would start with a garbage collection, or by growing its memory.
        runtime.run_gc();
        context.with(|ctx| heap::fill_holes(&ctx, SPARE_HEAP_BYTES));
        runtime.set_gc_threshold(2 * runtime.memory_usage().malloc_size as usize + SPARE_HEAP_BYTES);
        let state: &State = Box::leak(Box::new(State { context, script }));
        STATE.with(|cell| _ = cell.set(state));
    }
}

fn patch_builtins(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    // Every random number comes from the host. A generator's state in here would be shared through the
    // snapshot, and the host reseeds a flow's numbers at each syscall.
    let random = Func::from(|| (get_insecure_random_u64() >> 11) as f64 / (1u64 << 53) as f64);
    ctx.globals().get::<_, Object<'_>>("Math")?.set("random", random)?;
    clock::add_performance(ctx)?;
    json::add_bigint_to_json(ctx)
}

impl flow::Guest for Interpreter {
    fn describe() -> String {
        match &begin_call().script {
            Some(script) => script.describe(),
            None => "[]".into(),
        }
    }

    fn run(id: String, input: String) -> Result<Ending, Failure> {
        let script = begin_call().script.as_ref().expect("only a script has flows");
        script.run(id, input)
    }
}

impl tool::Guest for Interpreter {
    fn describe() -> String {
        match &begin_call().script {
            Some(script) => script.describe(),
            None => r#"[{"id": "loom.sandbox"}]"#.into(),
        }
    }

    fn call(id: String, input: String) -> Outcome {
        let State { context, script } = begin_call();
        let Some(script) = script else { return context.with(|ctx| untrusted::call(&ctx, &input)) };
        match script.run(id, input)? {
            Ending::Completed(output) | Ending::Continued(output) => Ok(output),
        }
    }
}
