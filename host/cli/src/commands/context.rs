//! What the commands that call the API share.

use std::{path::Path, sync::Arc};

use loom_api::{
    operations::{Package, Recover, Whoami},
    views::Value,
};
use loom_engine::Runtime;
use loom_journal::ExecutionId;
use loom_manifest::Limits;
use loom_server::{Client, Server};
use loom_store::SqlStore;

use super::setup::Setup;
use crate::{exit::CommandResult, input, render::Printer};

pub(super) struct CommandContext {
    pub client: Arc<Client>,
    pub printer: Printer,
    /// The HTTP server, if the command started one. [`Self::shut_down`] stops it.
    pub server: Option<Arc<Server>>,
    setup: Setup,
    /// This is set while the data folder does not exist. Until then `client` uses an empty store in memory,
    /// so that a command that stores nothing creates no folder. The folder's engine will reuse this runtime.
    runtime_for_new_folder: Option<Runtime>,
}

impl CommandContext {
    /// Connects to the server if there is one. Otherwise opens the database or the data folder.
    pub async fn open(setup: Setup, printer: Printer) -> CommandResult<Self> {
        let mut runtime_for_new_folder = None;
        let client = if let Some(url) = &setup.server_url {
            Arc::new(Client::remote(url, &std::env::var("LOOM_TOKEN").unwrap_or_default())?)
        } else if let Some(url) = &setup.database_url {
            let store = setup.connect_to_database(url).await?;
            setup.local_client(store, setup.runtime()?).await?
        } else {
            let runtime = setup.runtime()?;
            let store = if SqlStore::exists(&setup.data_folder) {
                setup.open_data_folder()?
            } else {
                runtime_for_new_folder = Some(runtime.clone());
                SqlStore::in_memory().map_err(|error| format!("cannot open a store in memory: {error}"))?
            };
            setup.local_client(store, runtime).await?
        };
        Ok(Self { client, printer, server: None, setup, runtime_for_new_folder })
    }

    /// True if the engine runs in this process and not on a server.
    pub fn is_local(&self) -> bool {
        self.client.api().is_some()
    }

    pub fn data_folder(&self) -> &Path {
        &self.setup.data_folder
    }

    /// True if `client` uses a temporary store, because the data folder does not exist yet.
    ///
    /// A command that stores something must then call [`Self::create_data_folder`]. It can try its request on
    /// the temporary store first, so that a refused request leaves no folder behind.
    pub fn has_temporary_store(&self) -> bool {
        self.runtime_for_new_folder.is_some()
    }

    /// If the store is temporary, creates the data folder and replaces `client` with a client for it.
    pub async fn create_data_folder(&mut self) -> CommandResult {
        if let Some(runtime) = self.runtime_for_new_folder.take() {
            self.client = self.setup.local_client(self.setup.open_data_folder()?, runtime).await?;
        }
        Ok(())
    }

    /// Awaits `work`. If the engine is local, it also runs everything that becomes due in the meantime.
    pub async fn while_serving<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(api) = self.client.api() else { return work.await };
        let serve = api.serve();
        tokio::select! {
            never = serve => match never {},
            value = work => value,
        }
    }

    /// If the engine is local, runs the work that is due now: that of one family, or all of it.
    pub async fn run_due_work(&self, family: Option<ExecutionId>) -> CommandResult {
        if self.is_local() {
            self.client.call(Recover { family }).await?;
        }
        Ok(())
    }

    /// Stops the local engine and then the HTTP server, if this process has them.
    pub async fn shut_down(&self) {
        if let Some(api) = self.client.api() {
            api.shutdown().await;
        }
        if let Some(server) = &self.server {
            server.finish().await;
        }
    }

    /// Returns the limits that are in force.
    pub async fn limits(&self) -> CommandResult<Limits> {
        Ok(self.client.call(Whoami {}).await?.limits)
    }

    /// Reads the JSON argument of the option `flag`.
    pub async fn read_json(&self, flag: &'static str, argument: &str) -> CommandResult<Value> {
        Ok(input::read_json(flag, argument, &self.limits().await?).await?.raw())
    }

    /// Reads the JSON argument of the option `flag`, if the option was given.
    pub async fn read_optional_json(
        &self,
        flag: &'static str,
        argument: Option<&str>,
    ) -> CommandResult<Option<Value>> {
        match argument {
            Some(argument) => Ok(Some(self.read_json(flag, argument).await?)),
            None => Ok(None),
        }
    }

    /// Loads the manifest, the manifest's folder or the module at `path`.
    pub async fn load_package(&self, path: &Path) -> CommandResult<Package> {
        Ok(input::load_bundle(path, &self.limits().await?)?.into())
    }

    /// Loads the module of a `--module` option, if the option was given.
    pub async fn load_module(&self, path: Option<&Path>) -> CommandResult<Option<Package>> {
        let Some(path) = path else { return Ok(None) };
        Ok(Some(input::load_module(path, &self.limits().await?)?.into()))
    }
}
