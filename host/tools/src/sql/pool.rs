//! A node's connections to one database.

use loom_engine::{
    attempt::ToolCall,
    capacity::shortage::{DescriptorUser, check_descriptors, is_shortage},
};
use loom_store::DatabaseUrl;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::Client;

/// How many connections a node has to one database, at most.
const CONNECTIONS: usize = 16;
/// So that no step inherits another's settings, role, locks or temporary tables.
const RESET: &str = "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; UNLISTEN *;
    SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES";

pub(crate) struct Pool {
    url: DatabaseUrl,
    idle: Mutex<Idle>,
    /// A permit must be held for each connection that is in use.
    pub(crate) room: Semaphore,
}

#[derive(Default)]
struct Idle {
    clients: Vec<Client>,
    /// How many times all connections have been retired.
    generation: u64,
}

/// A connection that is in use.
pub(crate) struct Lent {
    pub(crate) client: Client,
    generation: u64,
}

impl Pool {
    pub(crate) fn new(url: DatabaseUrl) -> Self {
        Self { url, idle: Mutex::default(), room: Semaphore::new(CONNECTIONS) }
    }

    /// An idle connection, or else a new one. It waits while this host has no descriptor for that.
    pub(crate) async fn take(&self, call: &ToolCall) -> Result<Lent, String> {
        loop {
            let generation = {
                let mut idle = self.idle.lock();
                idle.clients.retain(|client| !client.is_closed());
                match idle.clients.pop() {
                    Some(client) => return Ok(Lent { client, generation: idle.generation }),
                    None => idle.generation,
                }
            };
            let connected = match check_descriptors(DescriptorUser::Tool) {
                Ok(()) => self.url.connect().await.map_err(|fault| fault.to_string()),
                Err(error) => Err(error.to_string()),
            };
            match connected {
                Ok(client) => return Ok(Lent { client, generation }),
                Err(why) if is_shortage(&why) => call.wait_out_shortage(&why).await,
                Err(why) => return Err(why),
            }
        }
    }

    pub(crate) async fn put_back(&self, lent: Lent) {
        // An idle connection must not keep a descriptor from work that waits for one.
        if lent.client.batch_execute(RESET).await.is_ok() && check_descriptors(DescriptorUser::Tool).is_ok() {
            let mut idle = self.idle.lock();
            if idle.generation == lent.generation {
                idle.clients.push(lent.client);
            }
        }
    }

    /// Closes the idle connections now, and those in use when they come back. After a failover they
    /// all lead to the old server, and only a new connection looks up the name again.
    pub(crate) fn retire_all(&self) {
        let mut idle = self.idle.lock();
        idle.clients.clear();
        idle.generation += 1;
    }
}
