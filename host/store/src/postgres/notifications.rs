//! Carries broadcast lines between nodes, with LISTEN and NOTIFY.
//!
//! A line is only a hint and may be lost, because polling finds the same facts in the end.
//!
//! A line is sent after the commit that it announces, and not as part of that commit. A transaction that
//! notifies holds a lock while it commits, and every other transaction that notifies waits for that lock.

use std::{collections::HashSet, future::poll_fn, time::Duration};

use tokio::{
    sync::{broadcast, mpsc},
    task::JoinSet,
    time::sleep,
};
use tokio_postgres::AsyncMessage;

use super::url::{ConnectionTask, DatabaseUrl};
use crate::traits::{Fault, Result};

/// How many lines may wait in each direction.
const BACKLOG: usize = 4096;
/// PostgreSQL limits a notification's payload to 8,000 bytes.
const MAX_PAYLOAD_BYTES: usize = 7900;
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// The pause after each send, which lets the lines of a busy node collect into batches.
const SEND_INTERVAL: Duration = Duration::from_millis(2);

pub(crate) struct Notifications {
    outgoing: mpsc::Sender<String>,
    incoming: broadcast::Sender<String>,
}

impl Notifications {
    /// Starts a task that sends and receives lines. The task ends when the result is dropped.
    pub(super) fn start(url: DatabaseUrl) -> Self {
        let (outgoing, mut queue) = mpsc::channel(BACKLOG);
        let notifications = Self { outgoing, incoming: broadcast::Sender::new(BACKLOG) };
        let incoming = notifications.incoming.clone();
        tokio::spawn(async move {
            while relay(&url, &mut queue, &incoming).await.is_err() && !queue.is_closed() {
                sleep(RECONNECT_DELAY).await;
            }
        });
        notifications
    }

    /// Queues a line for the other nodes. Drops the line if it is too long or the queue is full.
    pub(crate) fn send(&self, line: String) {
        if line.len() < MAX_PAYLOAD_BYTES {
            let _ = self.outgoing.try_send(line);
        }
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<String> {
        self.incoming.subscribe()
    }
}

/// Sends and receives lines on one connection, until the queue closes or the connection fails.
async fn relay(
    url: &DatabaseUrl,
    queue: &mut mpsc::Receiver<String>,
    incoming: &broadcast::Sender<String>,
) -> Result<()> {
    let (client, connection) = url.connect_without_spawning().await?;
    // A node also receives its own notifications. Each payload begins with this id, so the node can skip
    // them.
    let sender_id = format!("{:016x}", rand::random::<u64>());
    let mut receiver = JoinSet::new();
    receiver.spawn(receive(connection, sender_id.clone(), incoming.clone()));
    client.batch_execute("SET synchronous_commit = off; LISTEN loom").await?;
    let notify = client.prepare("SELECT pg_notify('loom', $1)").await?;
    loop {
        let mut lines = Vec::new();
        tokio::select! {
            count = queue.recv_many(&mut lines, BACKLOG) => if count == 0 { return Ok(()) },
            _ = receiver.join_next() => return Err(Fault::passing("the connection is closed")),
        }
        for payload in pack(&sender_id, &lines) {
            client.execute(&notify, &[&payload]).await?;
        }
        sleep(SEND_INTERVAL).await;
    }
}

/// Drives the connection, and passes the lines of other nodes to `incoming`.
async fn receive(mut connection: ConnectionTask, own_id: String, incoming: broadcast::Sender<String>) {
    while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
        if let AsyncMessage::Notification(notification) = message
            && !notification.payload().starts_with(&own_id)
        {
            for line in notification.payload().lines().skip(1) {
                // There may be no subscriber.
                let _ = incoming.send(line.into());
            }
        }
    }
}

/// Packs lines into payloads, and leaves out repeated lines. The first line of each payload is `sender_id`.
fn pack(sender_id: &str, lines: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut payloads = Vec::new();
    let mut payload = sender_id.to_owned();
    for line in lines {
        if !seen.insert(line) {
            continue;
        }
        if payload.len() + line.len() > MAX_PAYLOAD_BYTES {
            payloads.push(payload);
            payload = sender_id.to_owned();
        }
        payload.push('\n');
        payload.push_str(line);
    }
    payloads.push(payload);
    payloads
}
