//! Running the server, and finishing its work when it stops.

use std::{convert::Infallible, sync::Arc, time::Duration};

use loom_store::ActivityCursor;
use tokio::{net::TcpListener, time::sleep};

use super::{routes, server::Server};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);

impl Server {
    /// Runs every execution and serves requests, for as long as the future is polled.
    pub async fn run(self: &Arc<Self>, listener: TcpListener) -> Infallible {
        let executions = self.api.serve();
        let router = routes::router(self.clone());
        tokio::select! {
            never = executions => never,
            never = self.connections.accept(listener, router) => never,
            never = self.tidy_store() => never,
            never = self.refresh_keys() => never,
        }
    }

    /// Waits for the last responses and spans to be sent. Call this after [`Api::shutdown`].
    pub async fn finish(&self) {
        self.connections.drain().await;
        self.telemetry.flush().await;
    }

    async fn refresh_keys(&self) -> Infallible {
        match &self.provider {
            Some(provider) => provider.keep_fresh().await,
            None => std::future::pending().await,
        }
    }

    /// Lets the store give back the disk space that it no longer needs.
    async fn tidy_store(&self) -> Infallible {
        let store = self.api.engine().store();
        let mut cursor = ActivityCursor::default();
        loop {
            sleep(TIDY_INTERVAL).await;
            match store.trim_wal().await {
                // There is nothing more to give back until the store changes.
                Ok(true) => cursor = store.wait_for_activity(cursor).await,
                Ok(false) => {}
                Err(fault) => self.api.engine().storage().warn_of(&fault, "the store is not tidied"),
            }
        }
    }
}
