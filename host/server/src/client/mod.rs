//! Calling operations, in this process or on a server.
//!
//! A [`Client`] behaves the same either way, so each `loom` command is written once. This folder may not
//! import the server.

mod remote;

use std::{future::ready, path::Path, sync::Arc};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use loom_api::{Api, Caller, Operation, Result};
use loom_engine::notify::{Delta, Watch};
use loom_journal::ExecutionId;
use remote::RemoteClient;
use tokio::sync::broadcast::Receiver;

/// Runs operations on a node in this process, or sends them to a server.
pub struct Client(Backend);

enum Backend {
    Local { api: Arc<Api>, caller: Box<Caller> },
    Remote(Box<RemoteClient>),
}

impl Client {
    /// Returns a client that runs operations in this process, for `caller`.
    pub fn local(api: Arc<Api>, caller: Caller) -> Self {
        Self(Backend::Local { api, caller: Box::new(caller) })
    }

    /// Returns a client of the server at `url`.
    pub fn remote(url: &str, token: &str) -> std::result::Result<Self, String> {
        Ok(Self(Backend::Remote(Box::new(RemoteClient::new(url, token)?))))
    }

    /// Returns the API if it is in this process.
    pub fn api(&self) -> Option<&Arc<Api>> {
        match &self.0 {
            Backend::Local { api, .. } => Some(api),
            Backend::Remote(_) => None,
        }
    }

    /// Runs an operation.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        match &self.0 {
            Backend::Local { api, caller } => api.call(caller, operation).await,
            Backend::Remote(remote) => remote.call(operation).await,
        }
    }

    /// Streams the progress that the tools of an execution's chain report from now on.
    pub async fn progress(&self, id: &ExecutionId) -> Result<BoxStream<'static, Delta>> {
        match &self.0 {
            Backend::Local { api, .. } => Ok(local_progress(api.engine().watch(id))),
            Backend::Remote(remote) => remote.progress(id).await,
        }
    }

    /// Writes a backup to the empty file `path`: the subjects' keys if `of_keys`, or else everything else.
    pub async fn backup(&self, path: &Path, of_keys: bool) -> Result<()> {
        match &self.0 {
            Backend::Local { api, .. } => api.backup(path, of_keys).await,
            Backend::Remote(remote) => remote.backup(path, of_keys).await,
        }
    }
}

fn local_progress(watch: Watch) -> BoxStream<'static, Delta> {
    // The stream owns the watch, which keeps the channel open. So `recv` fails only if it has missed deltas.
    let next = async |(mut deltas, watch): (Receiver<Delta>, Watch)| {
        let delta = deltas.recv().await.ok();
        Some((delta, (deltas, watch)))
    };
    stream::unfold((watch.deltas(), watch), next).filter_map(ready).boxed()
}
