//! Hints between nodes, by LISTEN and NOTIFY. Any may be lost, as polling finds the same in the end.
//!
//! They are sent after the commit that they tell of, and not in it: a transaction that notifies
//! takes a lock for its commit that all others which do so wait for.

use std::{collections::HashSet, future::poll_fn, time::Duration};

use tokio::{
    sync::{broadcast, mpsc},
    task::JoinSet,
    time::sleep,
};
use tokio_postgres::AsyncMessage;

use super::Url;
use crate::{Fault, Result};

const BACKLOG: usize = 4096;
/// PostgreSQL takes 8,000 bytes.
const MAX_BYTES: usize = 7900;

pub(crate) struct News {
    outgoing: mpsc::Sender<String>,
    pub(crate) incoming: broadcast::Sender<String>,
}

impl News {
    /// Its task ends when it is dropped.
    pub(super) fn start(url: Url) -> Self {
        let ((outgoing, mut queue), incoming) = (mpsc::channel(BACKLOG), broadcast::Sender::new(BACKLOG));
        let heard = incoming.clone();
        tokio::spawn(async move {
            while relay(&url, &mut queue, &heard).await.is_err() && !queue.is_closed() {
                sleep(Duration::from_millis(500)).await;
            }
        });
        Self { outgoing, incoming }
    }

    pub(crate) fn send(&self, line: String) {
        if line.len() < MAX_BYTES {
            let _ = self.outgoing.try_send(line);
        }
    }
}

async fn relay(
    url: &Url,
    queue: &mut mpsc::Receiver<String>,
    heard: &broadcast::Sender<String>,
) -> Result<()> {
    let ((client, mut link), heard) = (url.open().await?, heard.clone());
    // Begins each of this node's own, which come back to it too.
    let (own, mut listener) = (format!("{:016x}", rand::random::<u64>()), JoinSet::new());
    let mark = own.clone();
    listener.spawn(async move {
        while let Some(Ok(message)) = poll_fn(|cx| link.poll_message(cx)).await {
            if let AsyncMessage::Notification(it) = message
                && !it.payload().starts_with(&mark)
            {
                it.payload().lines().skip(1).for_each(|line| drop(heard.send(line.into())));
            }
        }
    });
    client.batch_execute("SET synchronous_commit = off; LISTEN loom").await?;
    let notify = client.prepare("SELECT pg_notify('loom', $1)").await?;
    loop {
        let mut lines = Vec::new();
        tokio::select! {
            count = queue.recv_many(&mut lines, BACKLOG) => if count == 0 { return Ok(()) },
            _ = listener.join_next() => return Err(Fault::passing("the connection is closed")),
        }
        let (mut seen, mut texts) = (HashSet::new(), vec![own.clone()]);
        for line in lines.iter().filter(|line| seen.insert(*line)) {
            if texts[texts.len() - 1].len() + line.len() > MAX_BYTES {
                texts.push(own.clone());
            }
            texts.last_mut().into_iter().for_each(|text| text.extend(["\n", line]));
        }
        for text in texts {
            client.execute(&notify, &[&text]).await?;
        }
        // So that a busy node's hints come in batches.
        sleep(Duration::from_millis(2)).await;
    }
}
