//! Playing a scenario, and judging the result.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use loom_api::{Api, Caller, operations::Wait, views::StateView};
use loom_engine::{
    Clock, Config, Engine, Runtime,
    commands::{self, Bundle, Placement, Release, StartRequest},
};
use loom_journal::{Digest, ExecutionId, FrameKind, Json, Millis, Status, excerpt};
use loom_manifest::{Limits, Span};
use loom_server::Client;
use loom_store::SqlStore;
use serde_json::value::RawValue;
use tokio::{sync::oneshot, time::Instant};

use super::{
    Action, Expectation, Scenario,
    mocks::{Script, json, mock_runtime},
    state,
};

/// 2030-01-01T00:00:00Z.
const START: Millis = 1_893_456_000_000;
/// In real time. Virtual time stands still while a guest computes, so no timeout would end one that spins.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A project, compiled once for all its scenarios.
pub struct Stage {
    runtime: Runtime,
    script: Arc<parking_lot::Mutex<Script>>,
    release: Arc<Release>,
}

/// The time of a runtime that jumps ahead whenever all its tasks are waiting.
struct VirtualClock {
    origin: (Instant, Millis),
    seed: Digest,
    draws: AtomicU64,
}

impl Clock for VirtualClock {
    fn now(&self) -> Millis {
        self.origin.1 + self.origin.0.elapsed().as_millis() as u64
    }

    fn sleep_until(&self, time: Millis) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep(Duration::from_millis(time.saturating_sub(self.now()))))
    }

    /// The first draw is the execution's seed.
    fn entropy(&self) -> Digest {
        match self.draws.fetch_add(1, Relaxed) {
            0 => self.seed,
            draw => self.seed.derive("draw", &draw.to_string()),
        }
    }
}

impl Stage {
    pub async fn new(real: Runtime, bundle: Bundle) -> loom_engine::Result<Self> {
        let script = Arc::default();
        let runtime = mock_runtime(real, &script);
        let release = Arc::new(Release::check(&runtime, bundle, Limits::default()).await?);
        Ok(Self { runtime, script, release })
    }

    /// What went wrong, if anything.
    pub async fn play(&self, scenario: Scenario) -> Vec<String> {
        let mocks =
            scenario.mocks.iter().map(|(key, outcomes)| (key.clone(), (outcomes.clone(), 0))).collect();
        *self.script.lock() = Script { mocks, problems: Vec::new() };
        let (runtime, release) = (self.runtime.clone(), self.release.clone());
        // Dropping `stop` ends the play, also when this future is dropped.
        let (stop, stopped) = oneshot::channel::<()>();
        let mut playing = tokio::task::spawn_blocking(move || {
            let tasks =
                tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
            tasks.expect("it needs no resource").block_on(async {
                tokio::select! {
                    result = play(runtime, &release, &scenario) => result.unwrap_or_else(|error| vec![error]),
                    _ = stopped => vec![format!("it was still running after {} s", TIME_LIMIT.as_secs())],
                }
            })
        });
        let ended = tokio::time::timeout(TIME_LIMIT, &mut playing).await;
        drop(stop);
        let mismatches = if let Ok(ended) = ended { ended } else { playing.await }.expect("a panic aborts");

        let Script { mocks, problems } = std::mem::take(&mut *self.script.lock());
        let unused = mocks.into_iter().filter(|(_, (_, used))| *used == 0);
        problems
            .into_iter()
            .chain(mismatches)
            .chain(unused.map(|(key, _)| format!("the mock `{key}` was never used")))
            .collect()
    }
}

async fn play(runtime: Runtime, release: &Release, scenario: &Scenario) -> Result<Vec<String>, String> {
    let started_at = scenario.started_at.unwrap_or(START);
    let (origin, seed) = ((Instant::now(), started_at), scenario.seed.unwrap_or(Digest(0)));
    let clock = Arc::new(VirtualClock { origin, seed, draws: 0.into() });
    let store = Arc::new(SqlStore::in_memory().map_err(|error| error.to_string())?);
    // There is no other process to poll for, and polling would make a long skip slow.
    let config = Config { evict_always: true, poll: Span(1 << 40), ..Config::default() };
    let engine =
        Engine::new(store, runtime, clock.clone(), config).await.map_err(|error| error.to_string())?;

    let request = StartRequest::new(
        &scenario.flow,
        json(scenario.input.as_ref()),
        Some(scenario.id.as_deref().unwrap_or("test")),
    );
    let request = StartRequest { tenant: scenario.tenant.clone(), ..request };
    let id = commands::start(&engine, &request, Some(release), Placement::Here)
        .await
        .map_err(|error| error.to_string())?;
    for (number, action) in (1..).zip(&scenario.then) {
        act(&engine, &clock, &id, action)
            .await
            .map_err(|error| format!("item {number} of `then`: {error}"))?;
    }
    let client = Client::local(Arc::new(Api::new(engine)), Caller::operator("test").revealing(true));
    let judge = async {
        client.call(Wait { id: id.to_string(), wait: Some(Span(0)), ..Wait::default() }).await?;
        let mut chain = vec![state(&client, &id).await?];
        while let Some(successor) = chain.last().and_then(|state| state.successor.clone()) {
            chain.push(state(&client, &successor).await?);
        }
        Ok::<_, loom_api::Error>(mismatches(&scenario.expect, &chain))
    };
    judge.await.map_err(|error| error.to_string())
}

async fn act(
    engine: &Engine,
    clock: &VirtualClock,
    id: &ExecutionId,
    action: &Action,
) -> loom_engine::Result<()> {
    // One millisecond more, so that all that is due at `time` has happened.
    let serve_until = async |time: Millis| {
        tokio::select! {
            () = clock.sleep_until(time.min(1 << 48) + 1) => {}
            _ = loom_admin::serve(engine) => {}
        }
    };
    match action.at {
        Some(at) => serve_until(clock.origin.1.saturating_add(at.0)).await,
        None => drop(engine.drive(id, Span(0)).await),
    }
    let to = action.to.as_ref().map_or(id.to_string(), |path| format!("{id}/{path}"));
    let payload = json(action.payload.as_ref());
    match action {
        Action { resume: Some(gate), .. } => {
            let answer = loom_engine::commands::Answer {
                reply_target: loom_engine::commands::ReplyTarget::Oldest,
                ..payload.into()
            };
            commands::resume(engine, &to, gate, answer).await.map(drop)
        }
        Action { send: Some(topic), .. } => commands::send(engine, &to, topic, payload, None).await.map(drop),
        Action { cancel: Some(reason), .. } => {
            commands::cancel(engine, &to, reason.clone(), false, None).await
        }
        Action { skip, .. } => {
            serve_until(clock.now().saturating_add(skip.map_or(0, |span| span.0))).await;
            Ok(())
        }
    }
}

/// The ids of a chain's steps, in the order that they were called.
pub(super) fn steps(chain: &[StateView]) -> Vec<String> {
    let frames = chain.iter().flat_map(|state| &state.frames);
    frames.filter(|frame| frame.kind == FrameKind::Step).map(|frame| frame.id.to_string()).collect()
}

fn mismatches(expect: &Expectation, chain: &[StateView]) -> Vec<String> {
    let state = chain.last().expect("a chain has a first execution");
    let implied = match expect {
        Expectation { waiting_on: Some(_), .. } => Status::Suspended,
        Expectation { error: Some(_), .. } => Status::Failed,
        _ => Status::Completed,
    };
    let (status, waiting_on) =
        (expect.status.unwrap_or(implied), state.suspended_on.as_ref().map(|it| &*it.on));
    let mut problems = Vec::new();
    let mut differs = |what: &str, expected: &dyn std::fmt::Display, actual: &dyn std::fmt::Display| {
        problems.push(format!("{what}\nexpected: {expected}\nactual:   {actual}"));
    };
    if state.status != status {
        let error = state.error.as_ref().map(|error| format!(", with {}: {}", error.code, error.message));
        let why = state
            .waiting
            .first()
            .map(|it| format!(", on `{}` {}", it.on, it.message.as_deref().unwrap_or_default()));
        differs(
            "status",
            &status,
            &format!("{}{}", state.status, error.or(why).unwrap_or_default().trim_end()),
        );
    }
    if let Some((expected, actual)) =
        expect.output.as_ref().zip(state.output.as_ref()).filter(|(a, b)| !is_same(a, b, 0))
    {
        differs("output", &json(Some(expected)).minified(), &json(Some(actual)).minified());
    } else if expect.output.is_some() && state.output.is_none() && state.status == status {
        differs("output", &"one", &"none");
    }
    for (what, expected, actual) in [
        ("error", &expect.error, state.error.as_ref().map(|it| &*it.code)),
        ("waitingOn", &expect.waiting_on, waiting_on),
    ] {
        if let Some(expected) =
            expected.as_ref().filter(|expected| state.status == status && Some(&***expected) != actual)
        {
            differs(what, expected, &excerpt(actual.unwrap_or("none")));
        }
    }
    if let Some(expected) = expect.steps.as_ref().filter(|expected| **expected != steps(chain)) {
        differs("steps", &expected.join(", "), &steps(chain).join(", "));
    }
    problems
}

/// Whether two values are the same, whatever their key order, spacing and escapes. Integers are
/// compared digit by digit.
fn is_same(a: &RawValue, b: &RawValue, depth: usize) -> bool {
    fn both<'a, T: serde::Deserialize<'a>>(a: &'a RawValue, b: &'a RawValue) -> Option<(T, T)> {
        serde_json::from_str(a.get()).ok().zip(serde_json::from_str(b.get()).ok())
    }
    if a.get() == b.get() || depth > 256 {
        Json::of(&a).minified() == Json::of(&b).minified()
    } else if let Some((a, b)) = both::<Vec<&RawValue>>(a, b) {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b, depth + 1))
    } else if let Some((a, b)) = both::<BTreeMap<String, &RawValue>>(a, b) {
        a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same(a, b, depth + 1))
    } else if let Some((x, y)) = both::<f64>(a, b) {
        x == y && [a, b].iter().any(|number| number.get().contains(['.', 'e', 'E']))
    } else {
        both::<String>(a, b).is_some_and(|(a, b)| a == b)
    }
}
