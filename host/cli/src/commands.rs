//! Each command, as calls of the API.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use clap::CommandFactory;
use loom_engine::{Bundle, Config, Engine, Release, Scope, StartRequest, SystemClock};
use loom_journal::{
    ExecutionId, Failure, Sequence, Status, code,
    payload::{Reason, Verdict},
};
use loom_server::{
    Api,
    views::{Delivery, Progress},
};
use loom_store::{Filter, SqliteStore};
use loom_wasm::WasmRuntime;

use crate::{
    Exit, Halt,
    args::{Args, Command, Start},
    authoring::{self, Snapshot},
    input,
    render::Printer,
    scenario::{self, Scenario, Stage},
    terminal,
};

const LIST_PAGE: usize = 1000;
/// How long a command waits in silence before it says on what.
const SILENCE: Duration = Duration::from_secs(2);
const FOLLOW_POLL: Duration = Duration::from_millis(100);

struct Loom<'a> {
    data: &'a Path,
    config: Config,
    runtime: Arc<WasmRuntime>,
    api: Api,
    /// Whether `api` is on the data folder. Until there is something to store, a folder that
    /// does not exist is stood in for by an empty store in memory.
    is_on_disk: bool,
    printer: Printer<'a>,
}

pub async fn run(args: Args) -> Result<Exit, Halt> {
    let printer = Printer { json: args.json, data: &args.data };
    // These need no store and no runtime.
    match args.command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "loom", &mut script);
            return terminal::print(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Done);
        }
        Command::New { folder, lang } => return Ok(authoring::new(&folder, &lang).map(|()| Exit::Done)?),
        Command::Build { path, output } => {
            return printer.built(&authoring::build(&path, output)?).map(|()| Exit::Done);
        }
        _ => {}
    }
    let (data, config) = (&args.data, Config { evict_always: args.evict_always, ..Config::default() });
    let runtime = Arc::new(WasmRuntime::new(&config, Some(data.clone()))?);
    let is_on_disk = SqliteStore::exists(data);
    let api = open(is_on_disk.then_some(data), config, &runtime).await?;
    let mut loom = Loom { data, config, runtime, api, is_on_disk, printer };

    let mut signals = terminal::Signals::listen();
    let result = tokio::select! {
        result = loom.execute(args.command) => result,
        () = signals.next() => {
            terminal::note("stopping", terminal::WAITING, "running steps are finishing; interrupt again to stop at once");
            Ok(Exit::Interrupted)
        }
    };
    tokio::select! {
        () = loom.api.shutdown() => result,
        () = signals.next() => std::process::exit(Exit::Interrupted as i32),
    }
}

async fn open(folder: Option<&Path>, config: Config, runtime: &Arc<WasmRuntime>) -> Result<Api, Halt> {
    let store = folder.map_or_else(SqliteStore::in_memory, SqliteStore::open).map_err(|error| {
        format!("cannot open the data folder {}: {error}", folder.unwrap_or(Path::new("in memory")).display())
    })?;
    let engine = Engine::new(Arc::new(store), runtime.clone(), Arc::new(SystemClock), config).await?;
    Ok(Api::new(engine, runtime.clone()))
}

impl Loom<'_> {
    async fn create_data_folder(&mut self) -> Result<(), Halt> {
        if !self.is_on_disk {
            (self.api, self.is_on_disk) = (open(Some(self.data), self.config, &self.runtime).await?, true);
        }
        Ok(())
    }

    async fn execute(&mut self, command: Command) -> Result<Exit, Halt> {
        let (api, limits) = (&self.api, self.api.limits());
        let (mut answer, mut delivery) = (None, None);
        let id = match command {
            Command::Run { target, flow, start } => self.run(&target, flow, start).await?.to_string(),
            Command::Resume { id, gate, payload } => {
                let payload = input::json("--payload", &payload.payload, &limits).await?;
                answer = Some(api.resume(&id, &gate, payload).await?);
                // At once, as the command may go on for long, or be interrupted.
                self.printer.delivery(Delivery::Accepted);
                id
            }
            Command::Send { id, topic, payload, message_id } => {
                let payload = input::json("--payload", &payload.payload, &limits).await?;
                self.printer
                    .delivery(*delivery.insert(api.send(&id, &topic, payload, message_id.as_deref()).await?));
                id
            }
            Command::Cancel { id, force, reason } => api.cancel(&id, reason, force).await.map(|()| id)?,
            Command::Resolve { id, step, verdict } => {
                let verdict = match (verdict.output, verdict.fail) {
                    (Some(output), _) => Verdict::Output(input::json("--output", &output, &limits).await?),
                    (_, Some(message)) => Verdict::Error(Failure::permanent(code::RESOLVED, message)),
                    _ => Verdict::Retry {},
                };
                api.resolve(&id, &step, verdict).await.map(|()| id)?
            }
            Command::Retry { id, module } => {
                api.retry(&id, self.module(module.as_deref()).await?.as_ref()).await.map(|()| id)?
            }
            Command::Replay { id, module } => {
                let replayed = api.replay(&id, self.module(module.as_deref()).await?.as_ref()).await?;
                self.printer.replayed(&replayed)?;
                return Ok(if replayed.matches { Exit::Done } else { Exit::Failed });
            }
            Command::Test { files, project } => return self.test(files, &project).await,
            other => return self.administer(other).await.map(|()| Exit::Done),
        };
        let progress = tokio::select! {
            progress = self.api.finish(&id) => progress?,
            Err(halt) = self.narrate(&id) => return Err(halt),
        };
        if let Some(answer) = &answer {
            self.printer.delivery(*delivery.insert(self.api.delivery(answer).await?));
        }
        let progress = Progress { delivery, ..progress };
        // The exit code tells of the execution, whether or not anybody reads its output.
        if let Err(refused @ Halt::Refused(_)) = self.printer.progress(&progress) {
            return Err(refused);
        }
        // Its detached children, and those told to stop by force, may have work left.
        self.api.recover(Some(&progress.execution_id)).await?;
        Ok(match progress.status {
            _ if delivery == Some(Delivery::TooLate) => Exit::Refused,
            Status::Completed => Exit::Done,
            Status::Failed | Status::Cancelled => Exit::Failed,
            _ => Exit::Parked,
        })
    }

    /// While a command sleeps through a timeout, says what someone could do in the meantime.
    async fn narrate(&self, id: &str) -> Result<std::convert::Infallible, Halt> {
        let (mut seen, mut said) = (None, None);
        loop {
            tokio::time::sleep(SILENCE).await;
            let summary = self.api.summary(id).await?;
            let now = Some((summary.execution_id, summary.sequence));
            if summary.status == Status::Suspended && seen == now && said != now {
                let waits = self.api.progress(id).await?.waiting;
                waits
                    .iter()
                    .filter(|wait| wait.reason <= Reason::Message)
                    .for_each(|wait| self.printer.wait("waiting", wait));
                said = now.clone();
            }
            seen = now;
        }
    }

    /// The commands whose exit code says nothing of an execution.
    async fn administer(&mut self, command: Command) -> Result<(), Halt> {
        let (api, limits) = (&self.api, self.api.limits());
        match command {
            Command::Deploy { path } => {
                let release = api.check(input::bundle(&path, &limits)?).await?;
                self.create_data_folder().await?;
                self.printer.deployed(&self.api.deploy(&release).await?)
            }
            Command::Dev { path } => self.dev(&path).await,
            Command::Check { path } => {
                self.printer.reach(&api.reach(&api.check(input::bundle(&path, &limits)?).await?))
            }
            Command::Pause(scope) => self.printer.pauses(&api.set_paused(&scope.into(), true).await?, false),
            Command::Unpause(scope) => {
                self.printer.pauses(&api.set_paused(&scope.into(), false).await?, true)
            }
            Command::Start { flow, start } => {
                let input = input::json("--input", &start.input, &limits).await?;
                self.printer.started(
                    &api.start(&StartRequest { flow, input, id: start.id, tenant: start.tenant }).await?,
                )
            }
            Command::Recover => self.printer.list(&api.recover(None).await?, "nothing was due"),
            Command::Ls { status, flow, waiting_on, limit } => {
                self.list(
                    Filter { status, flow, waiting_on, ..Filter::default() },
                    limit.unwrap_or(usize::MAX),
                )
                .await
            }
            Command::Show { id, at } => self.printer.state(&api.show(&id, at.map(Sequence)).await?),
            Command::Record { id } => {
                let scenario = serde_json::to_string_pretty(&scenario::record(api, &id).await?);
                terminal::print_json(&scenario.expect("its keys are strings"))
            }
            Command::Logs { id, follow } => self.logs(&id, follow).await,
            _ => unreachable!("handled by the caller"),
        }
    }

    async fn dev(&mut self, path: &Path) -> Result<(), Halt> {
        if !input::manifest_at(path).unwrap_or(path.into()).exists() {
            return input::bundle(path, &self.api.limits()).map(drop).map_err(Halt::from);
        }
        self.create_data_folder().await?;
        let deploy = async || {
            let (path, limits) = (path.to_owned(), self.api.limits());
            // On another thread, so that executions go on while a toolchain runs.
            let bundle = tokio::task::spawn_blocking(move || input::bundle(&path, &limits)).await;
            Ok(self.api.deploy(&self.api.check(bundle.expect("a panic aborts")?).await?).await?)
        };
        let watch = async {
            let (mut files, mut shown) = (Snapshot::of(path, self.data), None);
            loop {
                // Only news is shown, or a log written to this folder would feed itself.
                let result = deploy()
                    .await
                    .map_err(|halt| if let Halt::Refused(why) = halt { why } else { String::new() });
                let news = Some(result.as_ref().map(|deployed| deployed.version).map_err(Clone::clone));
                match result {
                    _ if std::mem::replace(&mut shown, news.clone()) == news => {}
                    Ok(deployed) => self.printer.deployed(&deployed)?,
                    Err(why) => terminal::note("error", terminal::BAD, &why),
                }
                files.next(path, self.data).await;
            }
        };
        tokio::select! {
            stopped = watch => stopped,
            never = self.api.serve() => match never {},
        }
    }

    async fn module(&self, path: Option<&Path>) -> Result<Option<Release>, Halt> {
        let Some(path) = path else { return Ok(None) };
        Ok(Some(self.api.check(input::file(path, &self.api.limits())?).await?))
    }

    async fn run(&mut self, target: &str, flow: Option<String>, start: Start) -> Result<ExecutionId, Halt> {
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
        let mut limits = self.api.limits();
        let bundle = source.map(|path| input::bundle(path, &limits)).transpose()?;
        if let Some(Bundle::Project(manifest, _)) = &bundle {
            limits = manifest.limits;
        }
        let input = input::json("--input", &start.input, &limits).await?;
        let release = match bundle {
            Some(bundle) => Some(self.api.check(bundle).await?),
            None => None,
        };
        let flow = match (flow, &release) {
            (Some(flow), _) => flow,
            (None, Some(release)) if is_path => only_flow(path, release)?,
            (None, _) => target.into(),
        };
        let request = StartRequest { flow, input, id: start.id, tenant: start.tenant };
        if let Some(release) = release.as_ref().filter(|_| !self.is_on_disk) {
            release.admit(&request)?;
            self.create_data_folder().await?;
        }
        let id = self.api.begin(&request, release.as_ref()).await?;
        if request.id.is_none() {
            // Now, as it is the way back to the execution after a crash.
            terminal::note("started", terminal::QUIET, &id.0);
        }
        Ok(id)
    }

    async fn test(&self, files: Vec<PathBuf>, project: &Path) -> Result<Exit, Halt> {
        let limits = self.api.limits();
        let bundle = input::bundle(project, &limits)?;
        let mut scenarios = Vec::new();
        for file in if files.is_empty() { scenario::find(project)? } else { files } {
            let file = file.display().to_string();
            let text = input::json("a scenario", &format!("@{file}"), &limits).await?;
            scenarios.push((Scenario::parse(text.text()).map_err(|why| format!("{file}: {why}"))?, file));
        }
        let (stage, total, mut failed) =
            (Stage::new(self.runtime.clone(), bundle).await?, scenarios.len(), 0);
        for (scenario, file) in scenarios {
            let problems = stage.play(scenario).await;
            failed += usize::from(!problems.is_empty());
            self.printer.verdict(&scenario::Verdict { file, passed: problems.is_empty(), problems })?;
        }
        terminal::note("scenarios", terminal::QUIET, &format!("{} of {total} passed", total - failed));
        Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
    }

    async fn list(&self, mut filter: Filter, limit: usize) -> Result<(), Halt> {
        let mut left = limit;
        loop {
            filter.limit = left.min(LIST_PAGE);
            let page = self.api.list(&filter).await?;
            if left == limit || !page.is_empty() {
                self.printer.list(&page, "no executions")?;
            }
            left -= page.len();
            match page.last().filter(|_| page.len() == LIST_PAGE) {
                Some(last) => filter.before = Some(last.execution_id.clone()),
                None => return Ok(()),
            }
        }
    }

    async fn logs(&self, id: &str, follow: bool) -> Result<(), Halt> {
        let summary = self.api.summary(id).await?;
        let (mut execution, mut from) = (summary.execution_id, Sequence(0));
        if *execution.0 != *id && execution != execution.chain() {
            terminal::note(
                "showing",
                terminal::QUIET,
                &format!("{execution}, the latest of its chain; {id}~0 is the first"),
            );
        }
        let mut last_type = String::new();
        loop {
            let page = self.api.events(&execution, from).await?;
            self.printer.events(&page)?;
            match (page.last(), &*last_type) {
                (Some(last), _) => (from, last_type) = (last.sequence.next(), last.event_type.clone()),
                (None, _) if !follow => return Ok(()),
                (None, "EXECUTION_COMPLETED" | "EXECUTION_FAILED" | "EXECUTION_CANCELLED") => return Ok(()),
                (None, "EXECUTION_CONTINUED") => (execution, from) = (execution.successor(), Sequence(0)),
                (None, _) => tokio::time::sleep(FOLLOW_POLL).await,
            }
        }
    }
}

/// The flow that a file stands for: its only one, or the one that it is named after.
fn only_flow(path: &Path, release: &Release) -> Result<String, String> {
    let flows: Vec<_> = release.flows().collect();
    match (&*flows, flows.iter().find(|flow| path.file_stem().is_some_and(|stem| stem == **flow))) {
        ([flow], _) | (_, Some(flow)) => Ok((*flow).into()),
        ([], _) => Err(format!("{} has no flow; add a [flows.NAME] table", path.display())),
        _ => Err(format!(
            "{} holds several flows; choose one with --flow: {}",
            path.display(),
            flows.join(", ")
        )),
    }
}

impl From<crate::args::Scope> for Scope {
    fn from(scope: crate::args::Scope) -> Self {
        scope.flow.map(Self::Flow).or(scope.tool.map(Self::Tool)).unwrap_or(Self::All)
    }
}
