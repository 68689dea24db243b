//! Lets the callers that ask the same thing at the same time share one query.

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

use crate::traits::Result;

struct CachedResult {
    /// The logical time just before the query was sent.
    sent_at: u64,
    value: Box<dyn Any + Send>,
}

/// The latest result for one name. A caller holds the lock while it runs the query.
type Entry = tokio::sync::Mutex<Option<CachedResult>>;

#[derive(Default)]
pub(crate) struct SharedReads {
    /// A logical clock, which orders calls and queries.
    clock: AtomicU64,
    entries: Mutex<HashMap<String, Weak<Entry>>>,
}

impl SharedReads {
    /// Returns the result of `query`, or of another query with the same `name` that was sent after this
    /// call began. So the result is never stale.
    pub(crate) async fn read<T: Clone + Send + 'static>(
        &self,
        name: String,
        query: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let called_at = self.clock.fetch_add(1, SeqCst);
        let entry = self.entry(name);
        let mut latest = entry.lock().await;
        if let Some(cached) = &*latest
            && cached.sent_at > called_at
            && let Some(value) = cached.value.downcast_ref::<T>()
        {
            return Ok(value.clone());
        }
        let sent_at = self.clock.fetch_add(1, SeqCst);
        let value = query.await?;
        *latest = Some(CachedResult { sent_at, value: Box::new(value.clone()) });
        Ok(value)
    }

    fn entry(&self, name: String) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get(&name).and_then(Weak::upgrade) {
            return entry;
        }
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.strong_count() > 0);
        }
        let entry = Arc::default();
        entries.insert(name, Arc::downgrade(&entry));
        entry
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn callers_that_arrive_during_a_query_share_the_next_query() {
        let reads = SharedReads::default();
        let sent = AtomicU64::new(0);
        let query = async || {
            let number = sent.fetch_add(1, SeqCst);
            tokio::task::yield_now().await;
            Ok(number)
        };
        let answers = join_all(["a", "a", "a", "b"].map(|name| reads.read(name.into(), query()))).await;
        assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), [0, 2, 2, 1]);
    }
}
