//! The tools `echo` and `act`.

use std::{io::Write, time::Duration};

use serde::Deserialize;
use serde_json::json;

use crate::{
    Guest, Mischief,
    exports::loom::kernel::tool,
    failure, filler,
    loom::kernel::{
        syscalls, tool_context,
        types::{FailureKind, Outcome},
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    /// Does each in turn, and returns the last result.
    Each(Vec<Action>),
    Attempt,
    Sleep(u64),
    Bytes(usize),
    /// Returns this text, JSON or not.
    Text(String),
    Emit(String),
    Print(String),
    Append(String),
    Syscall,
    Mischief(Mischief),
    /// Fails with this code and kind on every attempt up to this one.
    Fail(String, String, u32),
}

fn act(action: &Action) -> Outcome {
    let attempt = tool_context::current();
    match action {
        Action::Each(actions) => return actions.iter().try_fold(String::new(), |_, action| act(action)),
        Action::Attempt => {
            return Ok(json!([attempt.step_id, attempt.number, attempt.idempotency_key]).to_string());
        }
        Action::Bytes(bytes) => return Ok(filler(*bytes)),
        Action::Text(text) => return Ok(text.clone()),
        Action::Sleep(ms) => std::thread::sleep(Duration::from_millis(*ms)),
        Action::Emit(event_type) => tool_context::emit(event_type, &attempt.number.to_string()),
        Action::Print(text) => println!("{text}"),
        Action::Append(path) => {
            let file = std::fs::File::options().create(true).append(true).open(path);
            let written = file.and_then(|mut file| writeln!(file, "{}", attempt.step_id));
            written.map_err(|error| failure("io", &error.to_string(), FailureKind::Permanent))?;
        }
        Action::Syscall => syscalls::emit("smuggled", "1"),
        Action::Mischief(mischief) => mischief.commit(),
        Action::Fail(code, kind, through) if attempt.number <= *through => {
            let kind = match &**kind {
                "transient" => FailureKind::Transient,
                "unknown" => FailureKind::Unknown,
                _ => FailureKind::Permanent,
            };
            return Err(failure(code, &format!("{code} on attempt {}", attempt.number), kind));
        }
        Action::Fail(..) => {}
    }
    Ok(attempt.number.to_string())
}

impl tool::Guest for Guest {
    fn describe() -> String {
        r#"[{"id": "echo"}, {"id": "act"}]"#.into()
    }

    fn call(id: String, input: String) -> Outcome {
        if id == "echo" { Ok(input) } else { act(&serde_json::from_str(&input).unwrap()) }
    }
}
