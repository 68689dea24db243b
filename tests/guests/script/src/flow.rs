//! The flows `script`, `echo` and `relay`.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    Guest, Mischief,
    exports::loom::kernel::flow,
    failure, filler,
    loom::kernel::{
        concurrent, syscalls, tool_context,
        types::{Child, Ending, Failure, FailureKind, Gate, Outcome, RetryPolicy, Task, Timer},
    },
    projection,
};

/// Tests make a second version of this component by changing the last byte.
static VERSION: &str = "script-version-1";

type Raw = Box<RawValue>;

/// A script that is an object, so that a manifest can take keys from its other fields.
#[derive(Deserialize)]
struct WithKeys {
    ops: Vec<Op>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Op {
    /// Makes a blocking call.
    Call(Request),
    Open(Request),
    /// Does nothing if no handle is open.
    Next,
    /// Waits for every open handle.
    Drain,
    /// Abandons the open handle at this place, counting round.
    Abandon(usize),
    Decide(String, Raw),
    Emit(String, Value),
    Patched(String, Vec<Op>, Vec<Op>),
    /// Notes the clock and some random bits.
    Observe,
    /// Emits those, and its id, so that a replay that sees others diverges.
    ObserveAloud,
    NativeSleep(u64),
    Print(String),
    /// Notes nothing of what it repeats.
    Repeat(u64, Vec<Op>),
    /// The first list in version 1, the second in any other.
    Version(Vec<Op>, Vec<Op>),
    /// If the last outcome was a failure, runs these and fails with it.
    OnFailure(Vec<Op>),
    Return(Value),
    Continue(Value),
    Mischief(Mischief),
    /// Notes what it can see of files and the environment.
    Snoop,
    BareNext,
    BareAbandon(u32),
    ToolContext,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Value {
    Json(Raw),
    /// As it is, JSON or not.
    Text(String),
    Bytes(usize),
    /// The last successful outcome.
    Last,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Request {
    Step {
        id: String,
        tool: String,
        input: Value,
        attempts: Option<u32>,
        timeout_ms: Option<u64>,
        options: Option<Raw>,
    },
    Gate {
        on: String,
        timeout_ms: Option<u64>,
        schema: Option<Raw>,
        view: Option<Raw>,
    },
    Sleep(u64),
    Receive(String),
    Child {
        id: String,
        flow: String,
        input: Raw,
        detached: Option<bool>,
        grants: Option<Vec<String>>,
    },
}

#[derive(Default)]
struct Machine {
    open: Vec<u32>,
    seen: Vec<String>,
    last: String,
    failure: Option<Failure>,
}

type Ended = Result<Ending, Failure>;

fn text(raw: &Option<Raw>) -> Option<String> {
    raw.as_ref().map(|raw| raw.get().into())
}

impl Machine {
    fn value(&self, value: &Value) -> String {
        match value {
            Value::Json(raw) => raw.get().into(),
            Value::Text(text) => text.clone(),
            Value::Bytes(bytes) => filler(*bytes),
            Value::Last => self.last.clone(),
        }
    }

    fn note(&mut self, outcome: Outcome) {
        self.failure = outcome.as_ref().err().cloned();
        match outcome {
            Ok(output) => {
                self.seen.push(if output.len() > 4096 { output.len().to_string() } else { output.clone() });
                self.last = output;
            }
            Err(Failure { code, message, data, .. }) => {
                let data = data.unwrap_or("null".into());
                self.seen.push(format!(
                    r#"{{"code":{},"message":{},"data":{data}}}"#,
                    json!(code),
                    json!(message)
                ));
            }
        }
    }

    /// Makes a request: in blocking form if asked for and there is one.
    fn make(&mut self, request: &Request, blocking: bool) {
        let made = match request {
            Request::Step { id, tool, input, attempts, timeout_ms, options } => {
                let policy = |max_attempts| RetryPolicy {
                    max_attempts,
                    backoff_ms: 2,
                    backoff_multiplier: 1.0,
                    max_backoff_ms: 2,
                };
                let id = id.clone();
                let tool = tool.clone();
                let input = self.value(input);
                let retry = attempts.map(policy);
                let task = Task { id, tool, input, retry, timeout_ms: *timeout_ms, options: text(options) };
                if blocking { Ok(syscalls::execute(&task)) } else { Err(concurrent::execute(&task)) }
            }
            Request::Gate { on, timeout_ms, schema, view } => {
                let on = on.clone();
                let timeout_ms = *timeout_ms;
                let view = text(view);
                let answer_schema = text(schema);
                let gate = Gate { on, timeout_ms, correlation_key: None, view, answer_schema, options: None };
                if blocking { Ok(syscalls::suspend(&gate)) } else { Err(concurrent::suspend(&gate)) }
            }
            Request::Sleep(ms) if blocking => {
                Ok(syscalls::sleep(Timer::AfterMs(*ms)).map(|()| "null".into()))
            }
            Request::Sleep(ms) => Err(concurrent::sleep(Timer::AfterMs(*ms))),
            Request::Receive(topic) if blocking => Ok(syscalls::receive(topic)),
            Request::Receive(topic) => Err(concurrent::receive(topic)),
            Request::Child { id, flow, input, detached, grants } => {
                let id = id.clone();
                let flow = flow.clone();
                let input = input.get().into();
                let grants = grants.clone();
                Err(concurrent::spawn(&Child {
                    id,
                    flow,
                    input,
                    detached: *detached == Some(true),
                    grants,
                    options: None,
                }))
            }
        };
        match made {
            Ok(outcome) => self.note(outcome),
            Err(handle) => self.open.push(handle),
        }
    }

    fn next(&mut self) {
        let done = concurrent::next();
        // Handles rise, so the list is sorted.
        self.open.remove(self.open.binary_search(&done.handle).unwrap());
        self.note(done.outcome);
    }

    /// `Err` ends the flow.
    fn run(&mut self, ops: &[Op]) -> Result<(), Ended> {
        for op in ops {
            match op {
                Op::Call(request) => self.make(request, true),
                Op::Open(request) => self.make(request, false),
                Op::Next | Op::Abandon(_) if self.open.is_empty() => {}
                Op::Next => self.next(),
                Op::Drain => (0..self.open.len()).for_each(|_| self.next()),
                Op::Abandon(place) => concurrent::abandon(self.open.remove(place % self.open.len())),
                Op::Decide(id, choice) => self.note(Ok(syscalls::decide(id, choice.get(), None))),
                Op::Emit(event_type, payload) => syscalls::emit(event_type, &self.value(payload)),
                Op::Patched(id, new, old) => self.run(if syscalls::patched(id) { new } else { old })?,
                Op::Observe => {
                    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
                    let random = wasip2::random::random::get_random_u64();
                    self.note(Ok(
                        json!([now, random, wasip2::random::insecure_seed::insecure_seed().0]).to_string()
                    ));
                }
                Op::ObserveAloud => {
                    self.run(&[Op::Observe])?;
                    syscalls::emit("observed", &json!([syscalls::execution_id(), self.last]).to_string());
                }
                Op::NativeSleep(ms) => std::thread::sleep(Duration::from_millis(*ms)),
                Op::Print(text) => println!("{text}"),
                Op::Repeat(times, ops) => {
                    let seen = self.seen.len();
                    (0..*times).try_for_each(|_| self.run(ops).map(|()| self.seen.truncate(seen)))?;
                }
                Op::Version(old, new) => {
                    self.run(if std::hint::black_box(VERSION).ends_with('1') { old } else { new })?
                }
                Op::OnFailure(ops) => {
                    if let Some(failure) = self.failure.take() {
                        self.run(ops)?;
                        return Err(Err(failure));
                    }
                }
                Op::Return(value) => return Err(Ok(Ending::Completed(self.value(value)))),
                Op::Continue(value) => return Err(Ok(Ending::Continued(self.value(value)))),
                Op::Mischief(mischief) => mischief.commit(),
                Op::Snoop => {
                    let folders = ["/", ".", "/out"].map(|path| std::fs::read_dir(path).is_ok());
                    self.note(Ok(
                        json!([folders, std::env::vars().count(), std::env::args().count()]).to_string()
                    ));
                }
                Op::BareNext => drop(concurrent::next()),
                Op::BareAbandon(handle) => concurrent::abandon(*handle),
                Op::ToolContext => drop(tool_context::current()),
            }
        }
        Ok(())
    }
}

/// Takes one message and continues as new, until it is sent `"stop"`.
fn relay(input: &str) -> Ended {
    let mut seen: Vec<Raw> = serde_json::from_str(input).unwrap();
    match syscalls::receive("n")? {
        stop if stop == r#""stop""# => return Ok(Ending::Completed(input.into())),
        message => seen.push(RawValue::from_string(message).unwrap()),
    }
    Ok(Ending::Continued(serde_json::to_string(&seen).unwrap()))
}

impl flow::Guest for Guest {
    fn describe() -> String {
        let flows = r#"{"id": "script"}, {"id": "echo"}, {"id": "relay", "inputSchema": {"type": "array"}}"#;
        format!("[{flows}, {}]", projection::DESCRIPTIONS)
    }

    fn run(id: String, input: String) -> Ended {
        match &*id {
            "echo" => {
                return syscalls::execute(&Task {
                    id,
                    tool: "echo".into(),
                    input,
                    retry: None,
                    timeout_ms: None,
                    options: None,
                })
                .map(Ending::Completed);
            }
            "relay" => return relay(&input),
            "tally" => return Ok(Ending::Completed(projection::tally(&input))),
            "inputs" => return Ok(Ending::Completed(projection::inputs(&input))),
            _ => {}
        }
        let not_a_script = |_| failure("not_a_script", &input.len().to_string(), FailureKind::Permanent);
        let ops: Vec<Op> = if input.starts_with('{') {
            serde_json::from_str(&input).map(|keyed: WithKeys| keyed.ops)
        } else {
            serde_json::from_str(&input)
        }
        .map_err(not_a_script)?;
        let mut machine = Machine::default();
        machine
            .run(&ops)
            .err()
            .unwrap_or_else(|| Ok(Ending::Completed(format!("[{}]", machine.seen.join(",")))))
    }
}
