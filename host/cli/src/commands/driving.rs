//! The commands that act on an execution, and then follow it until it ends or parks.

use std::{path::Path, time::Duration};

use loom_api::{
    ErrorCode, Operation,
    operations::{self as ops, Batch, List, Receipt, Until, VerdictRequest, Wait},
    views::{Delivery, Progress},
};
use loom_engine::commands::Bundle;
use loom_journal::{ExecutionId, Json, Status, payload::SuspendReason};
use loom_manifest::Span;

use super::Loom;
use crate::{
    Exit, Halt,
    args::{Driving, Identity, Start, Targets},
    input, terminal,
};

/// How long a command waits in silence before it says on what.
const SILENCE: Duration = Duration::from_secs(2);
/// Shorter than proxies allow a request.
pub(super) const LONG_POLL: Span = Span(25_000);

/// What became of a start.
pub(super) struct Started {
    pub(super) id: ExecutionId,
    /// True if the execution existed already.
    joined: Option<bool>,
    /// The request, unless it deployed something. A token that may only start repeats it to learn the result.
    request: Option<ops::Start>,
}

impl Loom<'_> {
    pub(super) async fn drive(&mut self, command: Driving) -> Result<Exit, Halt> {
        let client = &self.client;
        let mut is_message = false;
        let mut started = None;
        let receipt = match command {
            Driving::Run { target, flow, start } => {
                let run = self.run(&target, flow, start, false).await?;
                let execution_id = run.id.clone();
                started = Some(run);
                Receipt { execution_id, delivery: Delivery::Accepted, frame: None }
            }
            Driving::Resume { id, gate, payload, view_digest } => {
                let payload = self.json("--payload", &payload.payload).await?;
                client.call(ops::Resume { id, gate, payload, view_digest, wait: None }).await?
            }
            Driving::Answer { key, payload, tenant, message_id } => {
                let payload = self.json("--payload", &payload.payload).await?;
                client
                    .call(ops::AnswerByKey { correlation_key: key, payload, tenant, message_id, wait: None })
                    .await?
            }
            Driving::Send { id, topic, payload, message_id } => {
                let payload = self.json("--payload", &payload.payload).await?;
                is_message = true;
                client.call(ops::SendMessage { id, topic, payload, message_id }).await?
            }
            Driving::Cancel { id: Some(id), force, reason, .. } => {
                client.call(ops::Cancel { id, force, reason }).await?
            }
            Driving::Cancel { targets: Targets { dry_run, filters }, force, reason, .. } => {
                return self
                    .for_all(filters.into(), dry_run, "cancel", |filter| ops::CancelAll {
                        filter,
                        dry_run,
                        force,
                        reason: reason.clone(),
                    })
                    .await;
            }
            Driving::Resolve {
                id,
                step_id,
                verdict,
                view_digest,
                as_of,
                targets: Targets { dry_run, filters },
            } => {
                let output = match verdict.output {
                    Some(output) => self.json("--output", &output).await?,
                    None => None,
                };
                let verdict = VerdictRequest { retry: verdict.retry, output, fail: verdict.fail };
                let Some((id, step)) = id.zip(step_id) else {
                    return self
                        .for_all(filters.into(), dry_run, "resolve", |filter| ops::ResolveAll {
                            filter,
                            dry_run,
                            as_of,
                            verdict: verdict.clone(),
                        })
                        .await;
                };
                client.call(ops::Resolve { id, step, verdict, view_digest }).await?
            }
            Driving::Retry { id, module, targets: Targets { dry_run, filters } } => {
                let package = self.module(module.as_deref()).await?;
                let Some(id) = id else {
                    return self
                        .for_all(filters.into(), dry_run, "retry", |filter| ops::RetryAll {
                            filter,
                            dry_run,
                            package: package.clone(),
                        })
                        .await;
                };
                client.call(ops::Retry { id, package }).await?
            }
        };
        // At once, as the command may go on for long, or be interrupted.
        if is_message || receipt.frame.is_some() || receipt.delivery == Delivery::Duplicate {
            self.printer.delivery(receipt.delivery);
        }
        self.follow(&receipt, is_message.then_some(receipt.delivery), started).await
    }

    async fn follow(
        &self,
        receipt: &Receipt,
        sent: Option<Delivery>,
        started: Option<Started>,
    ) -> Result<Exit, Halt> {
        let id = &receipt.execution_id;
        let joined = started.as_ref().and_then(|started| started.joined);
        let join = started.and_then(|started| started.request);
        let wait = Wait {
            id: id.with_generation(),
            wait: Some(LONG_POLL),
            until: Some(Until::Parked),
            frame: receipt.frame,
        };
        let settle = async {
            loop {
                let progress = match (self.client.call(wait.clone()).await, join.clone()) {
                    (Err(error), Some(join)) if error.code == ErrorCode::Forbidden => {
                        let id = Some(id.without_tenant().into());
                        self.client
                            .call(ops::Start { id, wait: wait.wait, until: wait.until, ..join })
                            .await?
                    }
                    (progress, _) => progress?,
                };
                if progress.parked != Some(false) {
                    return Ok::<_, loom_api::Error>(progress);
                }
            }
        };
        let progress = tokio::select! {
            progress = settle => progress,
            never = self.narrate(id) => match never {},
        };
        let progress = match progress {
            Err(error) if error.code == ErrorCode::Forbidden => {
                terminal::note("done", terminal::GOOD, &format!("{id} is not followed, as {error}"));
                return Ok(Exit::Done);
            }
            progress => progress.map_err(|error| {
                format!("{error}\nthe command itself was stored; `loom show` says what became of {id}")
            })?,
        };
        progress.delivery.inspect(|delivery| self.printer.delivery(*delivery));
        let progress = Progress { delivery: progress.delivery.or(sent), parked: None, joined, ..progress };
        self.printer.progress(&progress)?;
        if progress.withheld == Some(true) {
            return Err(
                format!("another caller started {id}, and its result needs a token with `read`").into()
            );
        }
        // Its detached children, and those told to stop by force, may have work left.
        self.finish_locally(Some(id.clone())).await?;
        Ok(match progress.status {
            _ if progress.delivery == Some(Delivery::TooLate) => Exit::Refused,
            Status::Completed => Exit::Done,
            Status::Failed | Status::Cancelled => Exit::Failed,
            _ => Exit::Parked,
        })
    }

    async fn finish_locally(&self, family: Option<ExecutionId>) -> Result<(), Halt> {
        if self.client.api().is_some() {
            self.client.call(ops::Recover { family }).await?;
        }
        Ok(())
    }

    /// While a command sleeps through a timeout, says what someone could do in the meantime.
    async fn narrate(&self, id: &ExecutionId) -> std::convert::Infallible {
        let (mut seen, mut said) = (None, None);
        loop {
            tokio::time::sleep(SILENCE).await;
            let progress = self.client.call(Wait { id: id.to_string(), ..Wait::default() }).await;
            let mut waits = progress.map(|progress| progress.waiting).unwrap_or_default();
            waits.retain(|wait| wait.reason <= SuspendReason::Message);
            let now = Some(Json::of(&waits));
            if seen == now && said != now {
                waits.iter().for_each(|wait| self.printer.wait("waiting", wait));
                said = now.clone();
            }
            seen = now;
        }
    }

    /// Runs a command on every page of a list.
    pub(super) async fn for_all<O: Operation<Output = Batch>>(
        &self,
        mut filter: List,
        dry_run: bool,
        verb: &str,
        command: impl Fn(List) -> O,
    ) -> Result<Exit, Halt> {
        let (mut done, mut refused) = (0, 0);
        loop {
            let Batch { results, next } = self.client.call(command(filter.clone())).await?;
            // Output that cannot be written is no reason to stop half way.
            let _ = self.printer.affected(&results);
            refused += results.iter().filter(|it| it.refusal.is_some()).count();
            done += results.iter().filter(|it| it.refusal.is_none()).count();
            filter.cursor = next;
            if filter.cursor.is_none() {
                break;
            }
        }
        let note = if dry_run {
            format!("would {verb} {done}")
        } else {
            format!("{done} accepted, {refused} refused")
        };
        terminal::note(if dry_run { "dry run" } else { verb }, terminal::QUIET, &note);
        if !dry_run && done > 0 && O::ROUTE.path != ops::MigrateAll::ROUTE.path {
            self.finish_locally(None).await?;
        }
        Ok(if refused == 0 { Exit::Done } else { Exit::Failed })
    }

    pub(super) async fn run(
        &mut self,
        target: &str,
        flow: Option<String>,
        start: Start,
        conversation: bool,
    ) -> Result<Started, Halt> {
        let (path, manifest) = (Path::new(target), Path::new(input::MANIFEST));
        let is_path = target.contains(std::path::is_separator)
            || [".wasm", ".toml"].iter().any(|ending| target.to_lowercase().ends_with(ending))
            || loom_build::Language::of(path).is_some()
            || [".", ".."].contains(&target)
            || (!manifest.exists() && (path.is_file() || path.join(manifest).exists()));
        if flow.is_some() && !is_path {
            return Err(format!("--flow chooses among a file's flows, and `{target}` is not a file").into());
        }
        let source = if is_path { Some(path) } else { Some(manifest).filter(|path| path.exists()) };
        let mut limits = self.limits().await?;
        let bundle = source.map(|path| input::bundle(path, &limits)).transpose()?;
        if let Some(Bundle::Project(manifest, ..)) = &bundle {
            limits = manifest.limits;
        }
        let input = Some(input::json("--input", &start.input, &limits).await?.raw());
        let (flow, is_named) =
            (if is_path { flow.unwrap_or_default() } else { target.into() }, start.identity.id.is_some());
        let Identity { id, tenant, subject } = start.identity;
        let start = ops::Start {
            flow,
            input,
            id,
            tenant,
            subject,
            conversation: conversation.then_some(true),
            wait: None,
            until: None,
        };
        let started = match bundle {
            None => {
                let progress = self.client.call(start.clone()).await?;
                Started { id: progress.execution_id, joined: progress.joined, request: Some(start) }
            }
            Some(bundle) => {
                let run = ops::Run {
                    start,
                    dry_run: false,
                    package: Some(bundle.into()),
                    file: Some(target.into()),
                };
                if self.unopened.is_some() {
                    self.client.call(ops::Run { dry_run: true, ..run.clone() }).await?;
                    self.create_data_folder().await?;
                }
                let launched = self.client.call(run).await?.expect("it is no dry run");
                Started { id: launched.execution_id, joined: launched.joined, request: None }
            }
        };
        if started.joined == Some(true) {
            self.printer.joined(&started.id);
        }
        if !is_named {
            // Now, as it is the way back to the execution after a crash.
            terminal::note("started", terminal::QUIET, &started.id.0);
        }
        Ok(started)
    }
}
