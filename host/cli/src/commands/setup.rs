//! Builds the store, the runtime and the engine of this process from the global options.

use std::{path::PathBuf, sync::Arc};

use loom_api::{Api, Caller};
use loom_engine::{
    Config, Engine, PublicUrl, Runtime, SystemClock, capacity::shortage::raise_descriptor_limit,
};
use loom_manifest::{Size, Span};
use loom_server::Client;
use loom_store::{DatabaseUrl, SqlStore};

use crate::{
    args::{Args, ResourceArgs},
    exit::CommandResult,
    input,
};

/// The nodes on PostgreSQL notify each other, so polling only has to catch the notifications that they miss.
const POSTGRES_POLL_INTERVAL: Span = Span(250);
/// A command other than `serve` has room for fewer instances, because reserving that room is most of its start-up.
const FLOW_SLOTS_OF_COMMAND: usize = 256;
const TOOL_INSTANCES_OF_COMMAND: usize = 512;

/// The global options that decide where a command runs, and how a local engine is configured.
pub(super) struct Setup {
    pub data_folder: PathBuf,
    pub server_url: Option<String>,
    pub database_url: Option<String>,
    lease: Span,
    /// True if the local caller may see sensitive fields.
    reveal: bool,
    config: Config,
}

/// Takes the limits from `resources`, or else from the machine and the process's cgroup.
fn sized_for_machine(resources: &ResourceArgs) -> Config {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    let descriptors = raise_descriptor_limit().min(u32::MAX.into());
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let default = Config::default();
    Config {
        tool_memory: resources.tool_memory.unwrap_or(Size(memory / 2)),
        tool_descriptors: resources.tool_descriptors.map_or(descriptors / 4 * 3, u64::from),
        tool_cpus: resources.tool_cpus.map_or(cpus as u64, u64::from),
        resident_memory: resources.flow_memory.unwrap_or(default.resident_memory.min(Size(memory / 8))),
        ..default
    }
}

impl Setup {
    pub fn new(args: &Args) -> Self {
        let mut config = Config {
            evict_always: args.evict_always,
            labels: args.label.clone().into(),
            public_url: PublicUrl::new(args.public_url.as_deref().filter(|url| !url.is_empty())),
            ..sized_for_machine(&args.resources)
        };
        if args.is_dev() {
            config.public_url = config.public_url.for_development();
        }
        if !args.is_server() {
            config.flow_slots = FLOW_SLOTS_OF_COMMAND;
            config.max_tool_instances = TOOL_INSTANCES_OF_COMMAND;
        }
        if args.database_url.is_some() {
            config.poll = POSTGRES_POLL_INTERVAL;
        }
        Self {
            data_folder: args.data.clone(),
            server_url: args.server.clone().filter(|url| !url.is_empty()),
            database_url: args.database_url.clone(),
            lease: args.lease,
            reveal: args.reveal,
            config,
        }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn runtime(&self) -> CommandResult<Runtime> {
        let runtime = loom_wasm::runtime(&self.config, Some(self.data_folder.clone()))?;
        Ok(loom_tools::register_all(runtime))
    }

    /// Opens the store in the data folder, and creates the folder if it does not exist.
    pub fn open_data_folder(&self) -> Result<SqlStore, String> {
        SqlStore::open(&self.data_folder)
            .map_err(|error| format!("cannot open the data folder {}: {error}", self.data_folder.display()))
    }

    pub async fn connect_to_database(&self, url: &str) -> Result<SqlStore, String> {
        let url = DatabaseUrl::parse(url).map_err(|error| format!("invalid database URL: {error}"))?;
        SqlStore::connect(url, self.lease.0)
            .await
            .map_err(|error| format!("cannot open the database: {error}"))
    }

    /// Starts an engine in this process, and returns a client that calls its API directly.
    pub async fn local_client(&self, store: SqlStore, runtime: Runtime) -> CommandResult<Arc<Client>> {
        let keyring = input::read_keyring()?;
        let engine =
            Engine::new(Arc::new(store), runtime, Arc::new(SystemClock), self.config.clone()).await?;
        let api = Api::new(engine.with_keyring(keyring));
        // Anyone who can open the store is an operator.
        let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
        let caller = Caller::operator(&format!("local:{user}")).revealing(self.reveal);
        Ok(Arc::new(Client::local(Arc::new(api), caller)))
    }
}
