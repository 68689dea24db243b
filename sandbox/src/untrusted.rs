//! The tool `loom.sandbox`. It runs one script, which gets its input, `console` and nothing else.

use rquickjs::{Ctx, Error, Function, Object, Promise, Value, context::EvalOptions, function::Rest};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    json::{self, coerce_to_string},
    loom::kernel::types::{Failure, FailureKind, Outcome},
};

const MAX_ERROR_NAME_CHARS: usize = 128;
const MAX_ERROR_MESSAGE_CHARS: usize = 2048;

/// The tool's input, which the host has already validated.
#[derive(Deserialize)]
struct Request<'a> {
    script: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

pub fn call(ctx: &Ctx<'_>, input: &str) -> Outcome {
    let request: Request<'_> = serde_json::from_str(input).expect("the host has validated the input");
    run(ctx, &request).map_err(|error| to_failure(ctx, &error))
}

fn run(ctx: &Ctx<'_>, request: &Request<'_>) -> rquickjs::Result<String> {
    if request.script.contains("console") {
        add_console(ctx)?;
    }
    let input = json::parse(ctx, request.input.map_or("null", RawValue::get))?;
    let mut options = EvalOptions::default();
    options.strict = false;
    // The script starts on the wrapper's first line, so that its line numbers do not shift.
    let source = format!("(async function (input) {{{}\n}})", request.script);
    let function: Function<'_> = ctx.eval_with_options(source, options)?;
    let promise: Promise<'_> = function.call((input,))?;
    json::stringify(ctx, promise.finish()?)
}

fn add_console(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    let console = Object::new(ctx.clone())?;
    let print = Function::new(ctx.clone(), print)?;
    for method in ["log", "info", "warn", "error", "debug"] {
        console.set(method, print.clone())?;
    }
    ctx.globals().set("console", console)
}

fn print<'js>(ctx: Ctx<'js>, Rest(values): Rest<Value<'js>>) -> rquickjs::Result<()> {
    let mut parts = Vec::new();
    for value in values {
        let is_data = value.is_object() && !value.is_error() && !value.is_function();
        parts.push(if is_data { json::stringify(&ctx, value)? } else { coerce_to_string(value)? });
    }
    println!("{}", parts.join(" "));
    Ok(())
}

fn to_failure(ctx: &Ctx<'_>, error: &Error) -> Failure {
    let mut name = None;
    let message = match error {
        Error::Exception => {
            let thrown = ctx.catch();
            let message =
                string_property(&thrown, "message").or_else(|| coerce_to_string(thrown.clone()).ok());
            name = string_property(&thrown, "name");
            message.unwrap_or_else(|| "the script threw a value that cannot be converted to a string".into())
        }
        Error::WouldBlock => "the script waits for a promise that nothing can settle".into(),
        error => error.to_string(),
    };
    let name = name.map(|name| truncate(&name, MAX_ERROR_NAME_CHARS));
    let message = truncate(&message, MAX_ERROR_MESSAGE_CHARS);
    Failure {
        code: "scriptError".into(),
        data: Some(serde_json::json!({"name": name, "message": message}).to_string()),
        message: match name {
            Some(name) => format!("{name}: {message}"),
            None => message,
        },
        kind: FailureKind::Permanent,
        retry_after_ms: None,
    }
}

/// Returns `value[key]`, if reading it does not throw and gives a string.
fn string_property(value: &Value<'_>, key: &str) -> Option<String> {
    let property: Value<'_> = value.as_object()?.get(key).ok()?;
    if property.is_string() { coerce_to_string(property).ok() } else { None }
}

fn truncate(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).collect()
}
