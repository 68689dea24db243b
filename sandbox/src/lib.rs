//! QuickJS as a component, which the host embeds and serves as the tool `loom.sandbox`.
//!
//! It runs one script and is thrown away. It enforces nothing: time, memory and reach are all
//! bounded from outside, so a script that takes over the interpreter has gained nothing.

mod json;

use exports::loom::kernel::tool::Guest;
use loom::kernel::types::{Failure, FailureKind, Outcome};
use rquickjs::{
    Coerced, Context, Ctx, Error, Function, Object, Promise, Runtime, Value, context::EvalOptions,
    function::Rest,
};
use serde::Deserialize;
use serde_json::value::RawValue;

wit_bindgen::generate!({ path: "../wit", world: "tools" });

struct Sandbox;

export!(Sandbox);

/// The host has checked it.
#[derive(Deserialize)]
struct Request<'a> {
    script: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

impl Guest for Sandbox {
    fn describe() -> String {
        r#"[{"id": "loom.sandbox"}]"#.into()
    }

    fn call(_: String, input: String) -> Outcome {
        let request: Request<'_> = serde_json::from_str(&input).expect("the host has checked the input");
        let runtime = Runtime::new().expect("running out of memory traps");
        let context = Context::full(&runtime).expect("running out of memory traps");
        let outcome = context.with(|ctx| run(&ctx, &request).map_err(|error| failure(&ctx, &error)));
        // The whole store is about to go, which is faster than freeing it piece by piece.
        std::mem::forget((runtime, context));
        outcome
    }
}

fn run(ctx: &Ctx<'_>, request: &Request<'_>) -> rquickjs::Result<String> {
    if request.script.contains("console") {
        add_console(ctx)?;
    }
    let input = json::parse(ctx, request.input.map_or("null", RawValue::get))?;
    let mut options = EvalOptions::default();
    options.strict = false;
    // On the wrapper's own line, so that line numbers are the script's.
    let source = format!("(async function (input) {{{}\n}})", request.script);
    let body: Function<'_> = ctx.eval_with_options(source, options)?;
    json::stringify(ctx, body.call::<_, Promise<'_>>((input,))?.finish()?)
}

fn add_console<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<()> {
    let print = |ctx: Ctx<'js>, Rest(values): Rest<Value<'js>>| {
        let show = |value: Value<'js>| match value.is_object() && !value.is_error() && !value.is_function() {
            true => json::stringify(&ctx, value),
            false => text(value),
        };
        println!("{}", values.into_iter().map(show).collect::<rquickjs::Result<Vec<_>>>()?.join(" "));
        Ok::<_, Error>(())
    };
    let (console, print) = (Object::new(ctx.clone())?, Function::new(ctx.clone(), print)?);
    ["log", "info", "warn", "error", "debug"]
        .into_iter()
        .try_for_each(|name| console.set(name, print.clone()))?;
    ctx.globals().set("console", console)
}

/// `String(value)`, with any half of a surrogate pair replaced.
fn text(value: Value<'_>) -> rquickjs::Result<String> {
    let Coerced::<rquickjs::String<'_>>(string) = value.get()?;
    string
        .to_string()
        .or_else(|_| value.ctx().eval::<Function<'_>, _>("s => s.toWellFormed()")?.call((string,)))
}

fn failure(ctx: &Ctx<'_>, error: &Error) -> Failure {
    let (name, message) = match error {
        Error::Exception => {
            let thrown = ctx.catch();
            let field = |key: &str| text(thrown.as_object()?.get(key).ok().filter(Value::is_string)?).ok();
            let message = field("message").or_else(|| text(thrown.clone()).ok());
            (field("name"), message.unwrap_or_else(|| "the script threw a value that has no text".into()))
        }
        Error::WouldBlock => (None, "the script waits for a promise that nothing can settle".into()),
        error => (None, error.to_string()),
    };
    let cut = |text: String, most| text.chars().take(most).collect::<String>();
    let (name, message) = (name.map(|name| cut(name, 128)), cut(message, 2048));
    Failure {
        code: "scriptError".into(),
        data: Some(serde_json::json!({"name": name, "message": message}).to_string()),
        message: name.map_or(message.clone(), |name| format!("{name}: {message}")),
        kind: FailureKind::Permanent,
        retry_after_ms: None,
    }
}
