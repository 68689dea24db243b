//! The API's answers as people and scripts read them.

mod lifecycle;
mod operating;
mod protection;

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use anstyle::Style;
use loom_api::views::{
    Delivery, FailureView, FrameStatus, FrameView, GrantReport, Progress, Replayed, StateView, Summary,
    Waiting,
};
use loom_engine::catalog::Pauses;
use loom_journal::{Envelope, ExecutionId, FrameKind, Json, Millis, Status, Usage, payload::SuspendReason};
use loom_manifest::Span;
use serde::Serialize;

use crate::{
    Halt,
    args::DEFAULT_DATA,
    terminal::{BAD, GOOD, PLAIN, QUIET, WAITING, block, cut, line, note, print, print_json, table, word},
};

type Printed = Result<(), Halt>;

/// How much of a value is shown in a table. `--json` has it all.
const VALUE_WIDTH: usize = 72;

pub struct Printer<'a> {
    pub json: bool,
    /// Whether a local command asks to see sensitive fields.
    pub reveals: bool,
    pub data: &'a Path,
    pub server: Option<&'a str>,
}

/// One line each, however the values inside were laid out.
fn json_lines<T: Serialize>(rows: &[T]) -> Printed {
    rows.iter().try_for_each(|row| print_json(&Json::of(row).minified()))
}

fn one_line(json: &str) -> String {
    Json::parse(json).map_or_else(|_| json.into(), |json| json.minified())
}

fn time(at: Millis) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(at)).to_string()
}

/// Milliseconds matter only in a short span.
fn span(millis: u64) -> String {
    Span(if millis < 60_000 { millis } else { millis / 1000 * 1000 }).to_string()
}

/// How an enum is spelt in JSON.
fn name(variant: impl Serialize) -> String {
    Json::of(&variant).text().trim_matches('"').into()
}

fn failure(error: &FailureView) -> String {
    let data = error.data.as_ref().filter(|_| error.code != loom_journal::code::FAILED);
    let data = data.map(|data| format!("\ndata: {}", cut(&one_line(data.get()), 400))).unwrap_or_default();
    format!("{}: {}{data}", error.code, error.message)
}

fn status_style(status: Status) -> Style {
    match status {
        Status::Completed | Status::Continued => GOOD,
        Status::Failed | Status::Cancelled => BAD,
        Status::Suspended => WAITING,
        Status::Pending | Status::Running => PLAIN,
    }
}

impl Printer<'_> {
    /// A command that can be pasted.
    pub fn command(&self, verb: &str, arguments: &[&str], options: &str) -> String {
        let mut words = vec!["loom".to_owned()];
        if let Some(url) = self.server {
            words.extend(["--server".into(), word(url)]);
        } else if self.data != Path::new(DEFAULT_DATA) {
            words.extend(["--data".into(), word(&self.data.to_string_lossy())]);
        }
        let (quoted, options) =
            (arguments.iter().map(|it| word(it)), (!options.is_empty()).then(|| options.into()));
        words.push(verb.into());
        if arguments.iter().any(|argument| argument.starts_with('-')) {
            words.extend(options.into_iter().chain(["--".into()]).chain(quoted));
        } else {
            words.extend(quoted.chain(options));
        }
        words.join(" ")
    }

    /// What the wait is for, and the command that ends it.
    fn waiting(&self, wait: &Waiting) -> String {
        let (id, on) = (&*wait.execution_id.0, &*wait.on);
        let until = wait.until.map(|at| format!(" until {}", time(at))).unwrap_or_default();
        let message = wait.message.as_deref().unwrap_or_default();
        let recover = || {
            if self.server.is_some() {
                String::new()
            } else {
                format!("\nafter that: {}", self.command("recover", &[], ""))
            }
        };
        let digest = wait.view_digest.filter(|_| wait.needs_digest.is_some());
        let digest = digest.map(|digest| format!("--view-digest {digest} ")).unwrap_or_default();
        let resolve = |verdict: &str| self.command("resolve", &[id, on], &format!("{digest}{verdict}"));
        match wait.reason {
            SuspendReason::Gate => {
                let view =
                    wait.view.as_ref().map(|it| format!("\nit shows: {}", cut(&one_line(it.get()), 400)));
                let exact = if on.contains('#') { on.to_string() } else { format!("{on}#0") };
                let resume = self.command("resume", &[id, &exact], &format!("{digest}--payload JSON"));
                format!(
                    "{id} waits on the gate `{on}`{until}{}\nto answer: {resume}",
                    view.unwrap_or_default()
                )
            }
            SuspendReason::Message => {
                format!(
                    "{id} waits for a message on `{on}`\nto send one: {}",
                    self.command("send", &[id, on], "--payload JSON")
                )
            }
            SuspendReason::InDoubt => format!(
                "{id} is in doubt: the outcome of the step `{on}` is unknown ({message})\n\
                 find out whether it took effect, then run one of:\n{}\n{}\n{}",
                resolve("--output JSON"),
                resolve("--fail MESSAGE"),
                resolve("--retry"),
            ),
            SuspendReason::Blocked => {
                let sides = wait.expected.as_ref().zip(wait.actual.as_ref());
                let sides = sides.map(|(expected, actual)| format!("\n{}", side_by_side(expected, actual)));
                let retry = self.command("retry", &[id], "");
                format!(
                    "{id} is blocked on {on}: {message}{}\nonce that is mended: {retry} (--module FILE for new code)",
                    sides.unwrap_or_default()
                )
            }
            SuspendReason::Exhausted => format!(
                "{id} has run out of attempts at the step `{on}` ({message})\nto try again: {}\nto give up: {}",
                self.command("retry", &[id], ""),
                resolve("--fail MESSAGE"),
            ),
            SuspendReason::Paused => {
                format!(
                    "{id} is held, as `{on}` is paused\nto go on: {}{}",
                    self.command("unpause", &[], ""),
                    recover()
                )
            }
            SuspendReason::Child => format!("{id} waits for its child `{on}`"),
            SuspendReason::Backoff => format!("{id} waits to try the step `{on}` again{until}{}", recover()),
            SuspendReason::Timer => format!("{id} sleeps{until}{}", recover()),
        }
    }

    pub fn wait(&self, label: &str, wait: &Waiting) {
        note(label, WAITING, &self.waiting(wait));
    }

    pub fn delivery(&self, delivery: Delivery) {
        match delivery {
            Delivery::Accepted => note("accepted", GOOD, "it is stored"),
            Delivery::Duplicate => note("duplicate", WAITING, "a message with that id was accepted before"),
            Delivery::Delivered => note("delivered", GOOD, "the flow has the answer"),
            Delivery::Queued => {
                note("queued", WAITING, "the flow gets the answer when it waits on that gate")
            }
            Delivery::TooLate => note("too late", BAD, "the gate closed before the answer reached it"),
        }
    }

    pub fn pauses(&self, pauses: &Pauses, has_lifted: bool) -> Printed {
        if has_lifted && self.server.is_none() {
            note("loom", QUIET, &format!("to run what was held: {}", self.command("recover", &[], "")));
        }
        let named = |kind, names: &std::collections::BTreeSet<String>| {
            names.iter().map(|name| format!("{kind} {name}")).collect()
        };
        let held = [
            Vec::from_iter(pauses.all.then(|| "everything".into())),
            named("flow", &pauses.flows),
            named("tool", &pauses.tools),
        ]
        .concat();
        match held.is_empty() {
            _ if self.json => json_lines(&[pauses]),
            true => print("nothing is paused"),
            false => print(&line(&format!("paused: {}", held.join(", ")))),
        }
    }

    pub fn reach(&self, reach: &GrantReport) -> Printed {
        reach.warnings.iter().for_each(|warning| note("warning", WAITING, warning));
        if self.json {
            return json_lines(&[reach]);
        }
        // Two projects may each have a tool of one name.
        let has_several = reach.tools.iter().any(|tool| tool.project != reach.tools[0].project);
        let label = |name: &str, project: Option<&str>| match project.filter(|_| has_several) {
            Some(project) => format!("{name} ({project})"),
            None => name.into(),
        };
        let flows = reach.flows.iter().map(|flow| {
            let calls = flow.tools.iter().map(|tool| match &**tool {
                "loom.sql" => format!("{tool} ({})", flow.sql.join(", ")),
                _ => tool.clone(),
            });
            let name = label(&flow.name, flow.project.as_deref());
            (PLAIN, vec![name, Vec::from_iter(calls).join(", "), flow.children.join(", ")])
        });
        let tools = reach.tools.iter().flat_map(|tool| {
            let name = label(&tool.name, Some(&tool.project));
            let lines = tool.reaches.iter().cloned().chain(tool.reaches.is_empty().then(|| "nothing".into()));
            lines.enumerate().map(move |(at, text)| {
                (PLAIN, vec![if at == 0 { name.clone() } else { String::new() }, text])
            })
        });
        let flows = table(&["FLOW", "MAY CALL", "MAY SPAWN"], flows.collect(), 0, usize::MAX);
        print(&format!("{flows}\n\n{}", table(&["TOOL", "MAY REACH"], tools.collect(), 0, usize::MAX)))
    }

    pub fn progress(&self, progress: &Progress) -> Printed {
        let id = &progress.execution_id;
        progress.waiting.iter().for_each(|wait| self.wait("parked", wait));
        if let Some(error) = &progress.error {
            note(progress.status.name(), BAD, &format!("{id}: {}", failure(error)));
        }
        match &progress.output {
            _ if self.json => json_lines(&[progress]),
            Some(output) => print_json(output.get()),
            None => Ok(()),
        }
    }

    pub fn verdict(&self, verdict: &crate::scenario::Verdict) -> Printed {
        if self.json {
            return json_lines(&[verdict]);
        }
        let (style, word) = if verdict.passed { (GOOD, "ok") } else { (BAD, "FAILED") };
        let problems: String =
            verdict.problems.iter().map(|it| format!("\n  {}", block(it).replace('\n', "\n  "))).collect();
        print(&format!("{style}{word:<6}{style:#}  {}{problems}", line(&verdict.file)))
    }

    pub fn joined(&self, id: &ExecutionId) {
        note("joined", WAITING, &format!("{id} exists already, so nothing new was started"));
    }

    pub fn started(&self, progress: &Progress) -> Printed {
        if progress.joined == Some(true) {
            self.joined(&progress.execution_id);
        }
        if self.json { json_lines(&[progress]) } else { print(&line(&progress.execution_id.0)) }
    }

    pub fn built(&self, built: &[crate::authoring::Built]) -> Printed {
        if self.json {
            return json_lines(built);
        }
        built.iter().try_for_each(|it| print(&line(&it.output)))
    }

    pub fn replayed(&self, replayed: &Replayed) -> Printed {
        let id = &replayed.execution_id;
        match &replayed.difference {
            _ if self.json => json_lines(&[replayed]),
            None => print(&block(&format!("{id} replays: all {} calls match its log", replayed.calls))),
            Some(it) => print(&block(&format!("{id} diverges\n{}", side_by_side(&it.expected, &it.actual)))),
        }
    }

    pub fn list(&self, summaries: &[Summary], if_empty: &str) -> Printed {
        if self.json {
            return json_lines(summaries);
        } else if summaries.is_empty() {
            note("loom", QUIET, if_empty);
            return Ok(());
        }
        let row = |it: &Summary| {
            let (id, flow, status) =
                (it.execution_id.to_string(), it.workflow_id.to_string(), it.status.to_string());
            let [waiting_on, code] =
                [&it.waiting_on, &it.code].map(|text| text.as_deref().unwrap_or_default().into());
            (
                status_style(it.status),
                vec![id, flow, status, time(it.started_at), time(it.updated_at), waiting_on, code],
            )
        };
        let header = ["ID", "FLOW", "STATUS", "STARTED", "UPDATED", "WAITING ON", "FAILURE"];
        print(&table(&header, summaries.iter().map(row).collect(), 2, usize::MAX))
    }

    pub fn state(&self, state: &StateView) -> Printed {
        state.warning.iter().for_each(|warning| note("warning", WAITING, warning));
        if self.json {
            return json_lines(&[state]);
        }
        let value = |json: &str| cut(&one_line(json), 400);
        let lineage = Vec::from_iter(
            state.lineage.iter().map(|it| format!("{} through event {}", it.execution_id, it.sequence)),
        );
        let summary = [
            ("execution", Some(state.execution_id.to_string())),
            ("flow", Some(state.workflow_id.to_string())),
            ("status", Some(format!("{}, as of event {}", state.status, state.sequence))),
            ("started", Some(time(state.started_at))),
            ("updated", Some(time(state.updated_at))),
            ("module", Some(state.code_fingerprint.to_string())),
            ("parent", state.parent.as_ref().map(ToString::to_string)),
            ("successor", state.successor.as_ref().map(ToString::to_string)),
            ("lineage", Some(lineage.join(", ")).filter(|_| !lineage.is_empty())),
            ("imported", state.imported.map(|_| "it never runs; `loom fork` makes a copy that does".into())),
            (
                "values",
                state.sealed.map(|_| {
                    if state.erased.is_some() {
                        "erased with its subject"
                    } else {
                        "sealed under its subject's key"
                    }
                    .into()
                }),
            ),
            ("compacted", state.compacted_through.map(|at| format!("through event {at}"))),
            (
                "legal hold",
                state.hold.as_ref().map(|hold| format!("{}, since {}", hold.reason, time(hold.at))),
            ),
            ("cancelling", state.cancel_reason.clone().filter(|_| !state.status.is_terminal())),
            ("tenant", state.tenant.as_deref().map(Into::into)),
            ("owner", state.owner.as_deref().map(Into::into)),
            ("used", Some(usage(state.usage)).filter(|_| state.usage != Usage::default())),
            ("input", Some(value(state.input.get()))),
            ("output", state.output.as_ref().map(|output| value(output.get()))),
        ];
        let mut parts = vec![fields(summary.into_iter().filter_map(|(label, value)| Some((label, value?))))];
        if !state.frames.is_empty() {
            let rows = state.frames.iter().map(|frame| frame_row(frame, state.started_at)).collect();
            parts.push(table(&["AT", "KIND", "ID", "STATUS", "TOOK", "RESULT"], rows, 3, VALUE_WIDTH));
        }
        parts.extend(state.error.iter().map(|error| block(&failure(error))));
        parts.extend(
            state.waiting.iter().filter(|_| state.imported.is_none()).map(|wait| block(&self.waiting(wait))),
        );
        print(&parts.join("\n\n"))
    }

    /// In fixed columns, as more may follow.
    pub fn events(&self, events: &[Envelope]) -> Printed {
        if self.json {
            return json_lines(events);
        }
        events.iter().try_for_each(|event| {
            let at = humantime::format_rfc3339_millis(
                SystemTime::UNIX_EPOCH + Duration::from_millis(event.timestamp),
            );
            let ends_with =
                |endings: &[&str]| endings.iter().any(|ending| event.event_type.ends_with(ending));
            let style = match () {
                () if event.metadata.domain => PLAIN.italic(),
                () if ends_with(&["COMPLETED", "DONE"]) => GOOD,
                () if ends_with(&[
                    "FAILED",
                    "CANCELLED",
                    "DENIED",
                    "REFUSED",
                    "INDOUBT",
                    "BLOCKED",
                    "EXCEEDED",
                ]) =>
                {
                    BAD
                }
                () if ends_with(&["SUSPENDED", "RETRYING", "RECOVERED", "TIMED_OUT"]) => WAITING,
                () => PLAIN,
            };
            let (kind, id) =
                (line(&event.event_type), line(event.metadata.id.as_deref().unwrap_or_default()));
            let payload = cut(&one_line(event.payload.get()), VALUE_WIDTH);
            print(&format!(
                "{QUIET}{:>5}  {at}{QUIET:#}  {style}{kind:<19}{style:#}  {id:<14}  {payload}",
                event.sequence
            ))
        })
    }
}

fn usage(Usage { ms, bytes, tokens, cost_usd }: Usage) -> String {
    let reported = (tokens > 0 || cost_usd.0 > 0).then(|| format!(", {tokens} tokens, {cost_usd}"));
    format!("{}, {bytes} bytes{}", span(ms), reported.unwrap_or_default())
}

fn side_by_side(expected: &str, actual: &str) -> String {
    format!("the log has:   {expected}\nthe code does: {actual}")
}

fn fields<'a>(pairs: impl Iterator<Item = (&'a str, String)>) -> String {
    table(&[], pairs.map(|(label, value)| (QUIET, vec![label.into(), value])).collect(), 0, usize::MAX)
}

fn frame_row(frame: &FrameView, origin: Millis) -> (Style, Vec<String>) {
    let style = match frame.status {
        FrameStatus::Completed => GOOD,
        FrameStatus::Failed | FrameStatus::Cancelled | FrameStatus::InDoubt => BAD,
        FrameStatus::Pending | FrameStatus::Running => WAITING,
        FrameStatus::Abandoned => QUIET,
    };
    let attempts = frame.attempts.filter(|count| *count > 1).map(|count| format!(" ({count} attempts)"));
    let took = frame.completed_at.map(|at| span(at.saturating_sub(frame.started_at)));
    let result = match (&frame.output, &frame.error) {
        _ if frame.kind == FrameKind::Emit => frame.excerpt.clone(),
        (_, Some(error)) => format!("{}: {}", error.code, error.message.lines().next().unwrap_or_default()),
        (Some(output), _) if frame.kind != FrameKind::Timer => one_line(output.get()),
        _ => String::new(),
    };
    let (at, status) =
        (format!("+{}", span(frame.started_at - origin)), name(frame.status) + &attempts.unwrap_or_default());
    (style, vec![at, frame.kind.to_string(), frame.id.to_string(), status, took.unwrap_or_default(), result])
}
