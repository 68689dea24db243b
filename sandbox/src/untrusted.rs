//! `loom.sandbox`: one script, with its input and `console` and nothing else.

use rquickjs::{Ctx, Error, Function, Object, Promise, Value, context::EvalOptions, function::Rest};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    json::{self, text},
    loom::kernel::types::{Failure, FailureKind, Outcome},
};

/// The host has checked it.
#[derive(Deserialize)]
struct Request<'a> {
    script: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

pub fn call(ctx: &Ctx<'_>, input: &str) -> Outcome {
    let request: Request<'_> = serde_json::from_str(input).expect("the host has checked the input");
    run(ctx, &request).map_err(|error| failure(ctx, &error))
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
