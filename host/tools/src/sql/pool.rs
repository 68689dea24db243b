//! A node's connections to one database.

use loom_engine::{
    attempt::ToolCall,
    capacity::shortage::{DescriptorUser, check_descriptors, is_shortage},
};
use loom_store::DatabaseUrl;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::Client;

const MAX_CONNECTIONS: usize = 16;
/// Clears a session, so that no step inherits another's settings, role, locks or temporary tables.
const RESET: &str = "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; UNLISTEN *;
    SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES";

pub(super) struct Pool {
    url: DatabaseUrl,
    idle: Mutex<IdleConnections>,
    /// A permit must be held for each connection that is in use.
    pub(super) permits: Semaphore,
}

#[derive(Default)]
struct IdleConnections {
    clients: Vec<Client>,
    /// How many times all connections have been retired.
    generation: u64,
}

/// A connection that has been taken from the pool.
pub(super) struct PooledConnection {
    pub(super) client: Client,
    generation: u64,
}

impl Pool {
    pub(super) fn new(url: DatabaseUrl) -> Self {
        Self { url, idle: Mutex::default(), permits: Semaphore::new(MAX_CONNECTIONS) }
    }

    /// Takes an idle connection, or else opens a new one. It waits while this host is short of file descriptors.
    pub(super) async fn take(&self, call: &ToolCall) -> Result<PooledConnection, String> {
        loop {
            let generation = {
                let mut idle = self.idle.lock();
                idle.clients.retain(|client| !client.is_closed());
                match idle.clients.pop() {
                    Some(client) => return Ok(PooledConnection { client, generation: idle.generation }),
                    None => idle.generation,
                }
            };
            let connected = match check_descriptors(DescriptorUser::Tool) {
                Ok(()) => self.url.connect().await.map_err(|fault| fault.to_string()),
                Err(error) => Err(error.to_string()),
            };
            match connected {
                Ok(client) => return Ok(PooledConnection { client, generation }),
                Err(why) if is_shortage(&why) => call.wait_out_shortage(&why).await,
                Err(why) => return Err(why),
            }
        }
    }

    pub(super) async fn put_back(&self, connection: PooledConnection) {
        // An idle connection must not keep a descriptor from work that waits for one.
        if connection.client.batch_execute(RESET).await.is_ok()
            && check_descriptors(DescriptorUser::Tool).is_ok()
        {
            let mut idle = self.idle.lock();
            if idle.generation == connection.generation {
                idle.clients.push(connection.client);
            }
        }
    }

    /// Closes the idle connections at once, and each of the others when it is put back. After a failover they
    /// all lead to the old server, and only a new connection looks up the server's name again.
    pub(super) fn retire_all(&self) {
        let mut idle = self.idle.lock();
        idle.clients.clear();
        idle.generation += 1;
    }
}
