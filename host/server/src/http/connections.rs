//! Accepting, serving and closing connections.

use std::{convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use loom_api::Api;
use loom_engine::capacity::shortage::{self, DescriptorUser};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;

use super::{loops::Loops, settings::Settings};

/// The number of file descriptors that are left for the store and for tools' connections.
const RESERVED_DESCRIPTORS: u64 = 512;
/// The limit on a request's line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a closing connection reads and discards what its client still sends. Without this, a client
/// whose request was refused early might never read the refusal.
const LINGER: Duration = Duration::from_secs(2);

/// A server's open connections.
pub(super) struct Connections {
    api: Arc<Api>,
    client_timeout: Duration,
    /// Each open connection holds one permit.
    permits: Arc<Semaphore>,
    limit: usize,
    loops: Loops,
}

impl Connections {
    /// This raises the process's limit on open files as far as it may.
    pub(super) fn new(api: Arc<Api>, settings: &Settings) -> io::Result<Self> {
        let descriptors = shortage::raise_descriptor_limit();
        let for_clients = descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(descriptors / 3);
        let limit = (2 * settings.max_requests as u64 + 1024).min(for_clients) as usize;
        let permits = Arc::new(Semaphore::new(limit));
        Ok(Self { api, client_timeout: settings.client_timeout, permits, limit, loops: Loops::start()? })
    }

    /// Serves each connection in a task of its own. A client that is not accepted yet waits in the
    /// listener's queue.
    pub(super) async fn accept(&self, listener: TcpListener, router: Router) -> Infallible {
        loop {
            let permit = self.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
            match accept_one(&listener).await {
                Ok(stream) => {
                    let connection = serve(self.api.clone(), stream, router.clone(), self.client_timeout);
                    self.loops.least_busy().spawn(async move {
                        connection.await;
                        drop(permit);
                    });
                }
                Err(error) => {
                    let warning = format!("a connection could not be accepted: {error}");
                    if shortage::is_shortage(&warning) {
                        shortage::warn(&warning);
                    } else {
                        tracing::warn!("{warning}");
                    }
                    sleep(shortage::PAUSE).await;
                }
            }
        }
    }

    /// Waits until every connection has closed, for at most the client timeout, and then stops the loops.
    pub(super) async fn drain(&self) {
        let _ = timeout(self.client_timeout, self.permits.acquire_many(self.limit as u32)).await;
        self.loops.stop().await;
    }
}

async fn accept_one(listener: &TcpListener) -> io::Result<std::net::TcpStream> {
    shortage::check_descriptors(DescriptorUser::Client)?;
    let (stream, _address) = listener.accept().await?;
    stream.into_std()
}

/// Serves a connection until it closes. When the node stops, the request in progress may still finish.
async fn serve(api: Arc<Api>, stream: std::net::TcpStream, router: Router, client_timeout: Duration) {
    // This registers the socket with the loop that serves it.
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(client_timeout));
    let mut stream = pin!(stream);

    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(client_timeout).max_buf_size(MAX_HEAD_BYTES);
    let result = {
        let mut connection =
            pin!(builder.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        tokio::select! {
            result = &mut connection => result,
            () = api.stopping() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if result.is_ok() && !api.is_stopping() && stream.shutdown().await.is_ok() {
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}
