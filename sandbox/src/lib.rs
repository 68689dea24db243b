//! QuickJS as a component. It has two uses, and the host chooses between them.
//!
//! - Alone, it is the tool `loom.sandbox`, which runs one [`untrusted`] script.
//! - With a [`script`] joined to it, it is that script's flows and tools.
//!
//! An instance serves one call and is thrown away. It enforces nothing: time, memory and reach are
//! all bounded from outside, so code that takes over the interpreter has gained nothing.

mod json;
mod script;
mod untrusted;

use exports::loom::kernel::{flow, tool};
use loom::kernel::types::{Ending, Failure, Outcome};
use rquickjs::{Context, Runtime};

wit_bindgen::generate!({
    path: ["../wit", "wit"],
    world: "loom:script/interpreter",
    generate_all,
});

struct Interpreter;

export!(Interpreter);

impl flow::Guest for Interpreter {
    fn describe() -> String {
        script::Script::joined().map_or("[]".into(), |script| script.describe("flow"))
    }

    fn run(id: String, input: String) -> Result<Ending, Failure> {
        script::Script::joined().expect("it described a flow").run("flow", id, input)
    }
}

impl tool::Guest for Interpreter {
    fn describe() -> String {
        script::Script::joined()
            .map_or(r#"[{"id": "loom.sandbox"}]"#.into(), |script| script.describe("tool"))
    }

    fn call(id: String, input: String) -> Outcome {
        let Some(script) = script::Script::joined() else { return untrusted::call(&input) };
        script.run("tool", id, input).map(|(Ending::Completed(output) | Ending::Continued(output))| output)
    }
}

/// Never freed: the whole store is about to go, which is faster than freeing it piece by piece.
fn start() -> &'static (Runtime, Context) {
    let runtime = Runtime::new().expect("running out of memory traps");
    let context = Context::full(&runtime).expect("running out of memory traps");
    Box::leak(Box::new((runtime, context)))
}
