//! The resolver and the sockets. They are behind a trait, so that tests can replace them.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use async_trait::async_trait;
use loom_engine::capacity::shortage::{DescriptorUser, check_descriptors, is_shortage};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::error::Error;

pub(crate) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

#[async_trait]
pub(crate) trait Network: Send + Sync {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>>;
}

/// The operating system's network. It fails with a shortage rather than use the host's last file descriptors.
pub(crate) struct SystemNetwork;

#[async_trait]
impl Network for SystemNetwork {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        check_descriptors(DescriptorUser::Tool)?;
        match tokio::net::lookup_host((name, 0)).await {
            Ok(found) => Ok(found.map(|address| address.ip()).collect()),
            Err(error) => {
                // A resolver that cannot open its files or its socket may say only that the name is unknown.
                check_descriptors(DescriptorUser::Client)?;
                Err(error)
            }
        }
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn ByteStream>> {
        check_descriptors(DescriptorUser::Tool)?;
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}

/// Returns the cause of `error` if the cause is a shortage on this host.
pub(super) fn shortage_in(error: &Error) -> Option<String> {
    let cause = match error {
        Error::Connect(error) => error.to_string(),
        Error::Dns(why) => why.clone(),
        _ => return None,
    };
    is_shortage(&cause).then_some(cause)
}
