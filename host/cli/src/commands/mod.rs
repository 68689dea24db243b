//! Each command, as calls of the API.

mod chat;
mod driving;
mod lifecycle;
mod operating;
mod protection;
mod reading;
mod serving;

use std::{path::Path, sync::Arc};

use clap::CommandFactory;
use loom_api::{
    Api, Caller,
    operations::{Package, Whoami},
};
use loom_engine::{Config, Engine, Runtime, SystemClock};
use loom_manifest::{Limits, Span};
use loom_server::Client;
use loom_store::{DatabaseUrl, SqlStore};

use crate::{
    Exit, Halt,
    args::{Args, Command, Operating},
    authoring, input,
    render::Printer,
    scenario, terminal,
};

/// PostgreSQL's nodes hint to each other, so a poll is only for what they miss.
const POSTGRES_POLL: Span = Span(250);

struct Loom<'a> {
    client: Arc<Client>,
    /// What is needed to open the data folder, while one that does not exist is stood in for by an
    /// empty store in memory. So a command that stores nothing makes no folder.
    unopened: Option<(Config, Runtime)>,
    printer: Printer<'a>,
}

pub async fn run(args: Args) -> Result<Exit, Halt> {
    let printer = Printer {
        json: args.json,
        reveals: args.reveal,
        data: &args.data,
        server: args.server.as_deref().filter(|url| !url.is_empty()),
    };
    let database = args.database_url.as_deref();
    let mut config =
        Config { evict_always: args.evict_always, labels: args.label.into(), ..Config::default() };
    config.poll = database.map_or(config.poll, |_| POSTGRES_POLL);
    let runtime = || loom_wasm::runtime(&config, Some(args.data.clone())).map(loom_tools::register_all);
    // These open no store of their own.
    match &args.command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "loom", &mut script);
            return terminal::print(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Done);
        }
        Command::New { folder, lang } => return Ok(authoring::new(folder, lang).map(|()| Exit::Done)?),
        Command::Build { path, output } => {
            return printer.built(&authoring::build(path, output.clone())?).map(|()| Exit::Done);
        }
        Command::Test { files, project } => {
            return scenario::test(runtime()?, files.clone(), project, &printer).await;
        }
        Command::Serve(_) | Command::Restore { .. } | Command::Copy if printer.server.is_some() => {
            return Err("this command works on a data folder; leave out --server, and unset LOOM_SERVER"
                .to_owned()
                .into());
        }
        Command::Restore { .. } if database.is_some() => {
            return Err(
                "this command makes a data folder; run it with no database URL, and then `loom copy`"
                    .to_owned()
                    .into(),
            );
        }
        Command::Copy => {
            let url = database
                .ok_or("give the database with --database-url, or in LOOM_DATABASE_URL".to_owned())?;
            return operating::copy(connect(url, args.lease).await?, &printer).await;
        }
        Command::Restore { file, keys } => {
            return operating::restore(file, keys.clone(), config.clone(), runtime()?, &printer).await;
        }
        _ => {}
    }
    let mut loom = match printer.server {
        Some(url) => Loom {
            client: Client::remote(url, &std::env::var("LOOM_TOKEN").unwrap_or_default())?.into(),
            unopened: None,
            printer,
        },
        None if let Some(url) = database => {
            let client =
                client_of(connect(url, args.lease).await?, config.clone(), runtime()?, printer.reveals)
                    .await?;
            Loom { client, unopened: None, printer }
        }
        None => {
            let (runtime, folder) = (runtime()?, Some(printer.data).filter(|data| SqlStore::exists(data)));
            let client = open(folder, config.clone(), runtime.clone(), printer.reveals).await?;
            Loom { client, unopened: folder.is_none().then_some((config, runtime)), printer }
        }
    };

    let (mut signals, mut server) = (terminal::Signals::listen(), None);
    let stopped = if matches!(args.command, Command::Serve(_)) { Exit::Done } else { Exit::Interrupted };
    let result = tokio::select! {
        result = loom.execute(args.command, &mut server) => result,
        () = signals.next() => {
            if loom.client.api().is_some() {
                terminal::note("stopping", terminal::WAITING, "running steps are finishing; interrupt again to stop at once");
            }
            Ok(stopped)
        }
    };
    let drain = async {
        if let Some(api) = loom.client.api() {
            api.shutdown().await;
        }
        if let Some(server) = server {
            server.finish().await;
        }
    };
    tokio::select! {
        () = drain => result,
        () = signals.next() => std::process::exit(Exit::Interrupted as i32),
    }
}

async fn open(
    folder: Option<&Path>,
    config: Config,
    runtime: Runtime,
    reveals: bool,
) -> Result<Arc<Client>, Halt> {
    let store = folder.map_or_else(SqlStore::in_memory, SqlStore::open).map_err(|error| {
        format!("cannot open the data folder {}: {error}", folder.unwrap_or(Path::new("in memory")).display())
    })?;
    client_of(store, config, runtime, reveals).await
}

async fn connect(url: &str, lease: Span) -> Result<SqlStore, Halt> {
    let url = DatabaseUrl::parse(url).map_err(|why| format!("the database URL is of no use: {why}"))?;
    Ok(SqlStore::connect(url, lease.0).await.map_err(|error| format!("cannot open the database: {error}"))?)
}

async fn client_of(
    store: SqlStore,
    config: Config,
    runtime: Runtime,
    reveals: bool,
) -> Result<Arc<Client>, Halt> {
    let keyring = protection::keyring()?;
    let engine =
        Engine::new(Arc::new(store), runtime, Arc::new(SystemClock), config).await?.with_keyring(keyring);
    // Whoever can open the data folder is an operator.
    let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    let caller = Caller::operator(&format!("local:{user}")).revealing(reveals);
    Ok(Client::local(Arc::new(Api::new(engine)), caller).into())
}

impl Loom<'_> {
    /// `server` is set if the command starts one, which must then be finished.
    async fn execute(
        &mut self,
        command: Command,
        server: &mut Option<Arc<loom_server::Server>>,
    ) -> Result<Exit, Halt> {
        match command {
            Command::Serve(options) => self.serve(Some(options), None, server).await,
            Command::Dev { path, listen } => self.serve(listen.map(Into::into), Some(&path), server).await,
            Command::Chat(options) => self.chat(options).await,
            Command::Mcp { path } => self.mcp(path.as_deref()).await,
            Command::Driving(command) => self.drive(command).await,
            Command::Reading(command) => self.read(command).await,
            Command::Protection(command) => self.protect(command).await,
            Command::Lifecycle(command) => self.tend(command).await,
            Command::Operating(Operating::Deploy { path, check: true, .. }) => {
                self.check_deployment(&path).await
            }
            Command::Operating(command) => self.operate(command).await.map(|()| Exit::Done),
            _ => unreachable!("it opens no store"),
        }
    }

    /// Does `work`, while this process runs whatever is due, if it has the store open.
    async fn while_serving<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(api) = self.client.api() else { return work.await };
        let serve = api.serve();
        tokio::select! {
            never = serve => match never {},
            value = work => value,
        }
    }

    async fn create_data_folder(&mut self) -> Result<(), Halt> {
        if let Some((config, runtime)) = self.unopened.take() {
            self.client = open(Some(self.printer.data), config, runtime, self.printer.reveals).await?;
        }
        Ok(())
    }

    async fn limits(&self) -> Result<Limits, Halt> {
        Ok(self.client.call(Whoami {}).await?.limits)
    }

    /// The value of the option `flag`.
    async fn json(&self, flag: &'static str, argument: &str) -> Result<Option<loom_api::views::Value>, Halt> {
        Ok(Some(input::json(flag, argument, &self.limits().await?).await?.raw()))
    }

    async fn module(&self, path: Option<&Path>) -> Result<Option<Package>, Halt> {
        let Some(path) = path else { return Ok(None) };
        Ok(Some(input::file(path, &self.limits().await?)?.into()))
    }
}
