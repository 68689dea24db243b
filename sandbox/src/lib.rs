//! QuickJS as a component. It has two uses, and the host chooses between them.
//!
//! - Alone, it is the tool `loom.sandbox`, which runs one [`untrusted`] script.
//! - With a [`script`] joined to it, it is that script's flows and tools.
//!
//! An instance serves one call and is thrown away. It enforces nothing: time, memory and reach are
//! all bounded from outside, so code that takes over the interpreter has gained nothing. Each starts
//! from an [`image`] of one that was set up before.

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

/// Never freed: the whole store is about to go, which is faster than freeing it piece by piece.
struct Prepared {
    context: Context,
    script: Option<Script>,
}

thread_local! {
    static PREPARED: OnceCell<&'static Prepared> = const { OnceCell::new() };
}

fn prepared() -> &'static Prepared {
    PREPARED.with(|prepared| *prepared.get().expect("the host has called `resume`"))
}

impl startup::Guest for Interpreter {
    fn prepare() {
        image::keep_after(|| {
            let runtime = Runtime::new().expect("running out of memory traps");
            let context = Context::full(&runtime).expect("running out of memory traps");
            context.with(|ctx| adapt(&ctx)).expect("running out of memory traps");
            let script = Script::joined(&context);
            // So that no instance begins by collecting this garbage, or by looking for some.
            runtime.run_gc();
            runtime.set_gc_threshold(2 * runtime.memory_usage().malloc_size as usize + (512 << 10));
            PREPARED.with(|it| _ = it.set(Box::leak(Box::new(Prepared { context, script }))));
        });
    }

    fn load(as_flow: bool) {
        image::keep_after(|| {
            image::resume();
            prepared()
                .script
                .iter()
                .for_each(|script| _ = script.loaded(if as_flow { "flow" } else { "tool" }));
        });
    }

    fn resume() {
        image::resume();
        clock::start();
    }
}

fn adapt(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    // The host's every time, as instances share the image, and a flow's draws start afresh at each syscall.
    let random = Func::from(|| (get_insecure_random_u64() >> 11) as f64 / (1u64 << 53) as f64);
    ctx.globals().get::<_, Object<'_>>("Math")?.set("random", random)?;
    clock::add_performance(ctx)?;
    json::write_big_integers(ctx)
}

impl flow::Guest for Interpreter {
    fn describe() -> String {
        prepared().script.as_ref().map_or("[]".into(), |script| script.describe("flow"))
    }

    fn run(id: String, input: String) -> Result<Ending, Failure> {
        prepared().script.as_ref().expect("it described a flow").run("flow", id, input)
    }
}

impl tool::Guest for Interpreter {
    fn describe() -> String {
        let alone = r#"[{"id": "loom.sandbox"}]"#;
        prepared().script.as_ref().map_or(alone.into(), |script| script.describe("tool"))
    }

    fn call(id: String, input: String) -> Outcome {
        let Prepared { context, script } = prepared();
        let Some(script) = script else { return context.with(|ctx| untrusted::call(&ctx, &input)) };
        script.run("tool", id, input).map(|(Ending::Completed(output) | Ending::Continued(output))| output)
    }
}
