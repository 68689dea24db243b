//! Stand-ins for the network and for an attempt. They open no socket.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use loom_engine::capacity::shortage::{Errno, PAUSE};
use loom_manifest::{ToolEntry, ToolSpec};
use parking_lot::Mutex;
use tokio::{
    io::DuplexStream,
    sync::{mpsc, watch},
};

use super::{Caller, Network, network::ByteStream};

/// The settings of a tool, from the lines of its entry in `loom.toml`.
pub(crate) fn spec(lines: &str) -> ToolSpec {
    let mut entry: ToolEntry = toml::from_str(lines).unwrap();
    entry.module = entry.url.is_none().then(|| "tool.wasm".into());
    ToolSpec::new("tool", entry).unwrap()
}

/// What happens when an address is dialled.
#[derive(Clone)]
pub(crate) enum Listener {
    /// After this delay, the test gets the server's end of the connection.
    Accept(Duration, mpsc::UnboundedSender<DuplexStream>),
    /// The dial never ends.
    Silent,
    /// The host has no file descriptor.
    Shortage,
}

/// An address that has no [`Listener`] refuses connections.
#[derive(Default)]
pub(crate) struct FakeNetwork {
    /// The answer to each lookup in turn, as addresses between spaces. The last answer repeats.
    pub(crate) answers: Mutex<Vec<&'static str>>,
    pub(crate) listeners: Mutex<HashMap<IpAddr, Listener>>,
    /// Each name that was looked up, and each address that was dialled.
    pub(crate) log: Mutex<Vec<String>>,
}

#[async_trait]
impl Network for FakeNetwork {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self.log.lock().push(name.into());
        let mut answers = self.answers.lock();
        let answer = if answers.len() > 1 { answers.remove(0) } else { answers[0] };
        Ok(answer.split(' ').map(|address| address.parse().unwrap()).collect())
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        self.log.lock().push(address.to_string());
        let listener = self.listeners.lock().get(&address.ip()).cloned();
        match listener {
            None => Err(io::ErrorKind::ConnectionRefused.into()),
            Some(Listener::Silent) => std::future::pending().await,
            Some(Listener::Shortage) => Err(Errno::MFILE.into()),
            Some(Listener::Accept(delay, accepted)) => {
                tokio::time::sleep(delay).await;
                let (client_end, server_end) = tokio::io::duplex(1 << 20);
                accepted.send(server_end).unwrap();
                Ok(Box::new(client_end))
            }
        }
    }
}

pub(crate) struct FakeCaller {
    pub(crate) has_lease: watch::Sender<bool>,
    begun: AtomicU32,
    ended: AtomicU32,
}

impl FakeCaller {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { has_lease: watch::Sender::new(true), begun: 0.into(), ended: 0.into() })
    }

    /// How many times a request was noted as leaving.
    pub(crate) fn begun(&self) -> u32 {
        self.begun.load(Relaxed)
    }

    /// How many requests still count as sent.
    pub(crate) fn sent(&self) -> u32 {
        self.begun() - self.ended.load(Relaxed)
    }
}

impl Caller for FakeCaller {
    async fn wait_for_lease(&self) {
        self.has_lease.subscribe().wait_for(|has_lease| *has_lease).await.unwrap();
    }

    async fn wait_out_shortage(&self, _: &str) {
        tokio::time::sleep(PAUSE).await;
    }

    fn begin_request(&self) {
        self.begun.fetch_add(1, Relaxed);
    }

    fn end_request(&self) {
        self.ended.fetch_add(1, Relaxed);
    }
}
