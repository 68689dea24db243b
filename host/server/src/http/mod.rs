//! The server: accepting connections, and stopping.

mod downloads;
mod guard;
mod inspector;
mod mcp;
mod openapi;
mod routes;
mod rpc;
mod streams;
mod webhooks;

use std::{fs, io::Write, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use loom_api::{Api, Caller, ErrorCode, Result, mint};
use loom_engine::capacity::shortage::{self, DescriptorUser};
use loom_store::Mark;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;

use crate::{Collector, telemetry::Telemetry};

/// Files that are left for the store and for tools' connections.
const SPARE_FILES: u64 = 512;
const HEAD_BYTES: usize = 64 << 10;
/// How long what a refused client still sends is read and dropped, so that it can read its refusal.
const LINGER: Duration = Duration::from_secs(2);
const TIDY_EVERY: Duration = Duration::from_secs(1);

/// What a server allows its clients.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The data folder.
    pub data: PathBuf,
    /// How many requests and streams may be under way. A tenant may have half.
    pub max_requests: usize,
    /// How much memory large bodies, in and out, may hold at once.
    pub body_memory: usize,
    /// How long a client may take over a request's head, or leave an answer unread.
    pub client_timeout: Duration,
    /// An operator's token that is not in the store.
    pub token: Option<String>,
    /// Where traces go.
    pub collector: Option<Collector>,
}

/// An [`Api`] over HTTP.
pub struct Server {
    api: Arc<Api>,
    settings: Settings,
    load: guard::Load,
    telemetry: Arc<Telemetry>,
    connections: Arc<Semaphore>,
    max_connections: usize,
}

impl Server {
    /// It takes no request until it is [run](Self::run).
    pub fn new(api: Arc<Api>, settings: Settings) -> std::result::Result<Arc<Self>, String> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        // At worst the old limit stays, and so does room for as many connections as that allows.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let files = limit.saturating_sub(SPARE_FILES).max(limit / 3);
        let max_connections = (2 * settings.max_requests as u64 + 1024).min(files) as usize;
        let telemetry = Telemetry::start(settings.collector.clone())?;
        api.engine.observe(telemetry.clone());
        let (load, connections) = (guard::Load::new(&settings), Arc::new(Semaphore::new(max_connections)));
        Ok(Arc::new(Self { api, settings, load, telemetry, connections, max_connections }))
    }

    /// The token in the data folder's file `token`, if it is valid. With no token configured, it makes that one.
    pub async fn first_token(&self) -> Result<Option<String>> {
        let path = self.settings.data.join("token");
        let unwritten =
            |error| ErrorCode::Unavailable.with(format!("cannot write {}: {error}", path.display()));
        // Servers that start together may share the folder.
        let turn = fs::File::open(&self.settings.data).map_err(unwritten)?;
        turn.lock().map_err(unwritten)?;
        if self.settings.token.is_none() && self.api.tokens().await?.is_empty() {
            let token = mint("operator")?;
            // The file first, or a crash could leave a token that nobody has. It is the owner's alone.
            let write = || {
                let mut file = tempfile::NamedTempFile::new_in(&self.settings.data)?;
                writeln!(file, "{token}").and_then(|()| file.as_file().sync_all())?;
                file.persist(&path).map_err(std::io::Error::from)
            };
            write().map_err(unwritten)?;
            match self.api.add_token(&token, Caller::operator("").grant).await {
                // A node on another machine was first, and has the token.
                Err(error) if error.code == ErrorCode::Conflict => {
                    fs::remove_file(&path).map_err(unwritten)?
                }
                added => added?,
            }
        }
        let is_operators =
            |(_, token): &(_, loom_api::Token)| token.grant.actions.contains(&loom_api::Action::Operate);
        if self.settings.token.is_none() && !self.api.tokens().await?.iter().any(is_operators) {
            tracing::warn!("no token may operate; `loom token create NAME --allow operate` makes one");
        }
        let token = fs::read_to_string(path).unwrap_or_default().trim().to_owned();
        Ok(self.api.authenticate(&token).await?.map(|_| token))
    }

    /// Runs every execution and answers requests, for as long as the future is polled.
    pub async fn run(self: &Arc<Self>, listener: TcpListener) -> std::convert::Infallible {
        let (executions, router) = (self.api.serve(), routes::router(self.clone()));
        let accept = async {
            loop {
                let place = self.connections.clone().acquire_owned().await.expect("never closed");
                // A client that is not accepted yet waits in the listener's queue.
                let accepted = async {
                    shortage::check_descriptors(DescriptorUser::Client)?;
                    listener.accept().await
                };
                match accepted.await {
                    Ok((stream, _)) => {
                        let converse = self.clone().converse(stream, router.clone());
                        tokio::spawn(async move { (converse.await, place) });
                    }
                    Err(error) => {
                        let why = format!("a connection could not be accepted: {error}");
                        if shortage::is_shortage(&why) {
                            shortage::warn(&why)
                        } else {
                            tracing::warn!("{why}")
                        }
                        sleep(shortage::PAUSE).await;
                    }
                }
            }
        };
        let tidy = async {
            let (store, mut mark) = (self.api.store(), Mark::default());
            loop {
                sleep(TIDY_EVERY).await;
                match store.tidy().await {
                    Ok(true) => mark = store.changed(mark).await,
                    Ok(false) => {}
                    Err(fault) => self.api.engine.storage().warn_of(&fault, "the store is not tidied"),
                }
            }
        };
        tokio::select! {
            never = executions => never,
            never = accept => never,
            never = tidy => never,
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, router: Router) {
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.settings.client_timeout));
        let (mut stream, mut builder) = (pin!(stream), http1::Builder::new());
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(self.settings.client_timeout)
            .max_buf_size(HEAD_BYTES);
        let ended = {
            let mut connection =
                pin!(builder.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
            tokio::select! {
                ended = &mut connection => ended,
                () = self.api.stopped() => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            }
        };
        if ended.is_ok() && !self.api.is_stopping() && stream.shutdown().await.is_ok() {
            let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        }
    }

    /// After [`Api::shutdown`], lets the last answers and spans leave.
    pub async fn finish(&self) {
        let _ =
            timeout(self.settings.client_timeout, self.connections.acquire_many(self.max_connections as u32))
                .await;
        self.telemetry.flush().await;
    }
}
