//! One query for all who ask the same at once.

use std::{
    any::Any,
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

use crate::Result;

/// The latest answer, and the time at which its query was about to be sent.
type Latest = tokio::sync::Mutex<Option<(u64, Box<dyn Any + Send>)>>;

#[derive(Default)]
pub(crate) struct SharedReads {
    clock: AtomicU64,
    asked: Mutex<HashMap<String, Weak<Latest>>>,
}

impl SharedReads {
    /// What `query` gives, or another of this `name` that began after this call did. So it is never stale.
    pub(crate) async fn read<T: Clone + Send + 'static>(
        &self,
        name: String,
        query: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (called_at, latest) = (self.clock.fetch_add(1, SeqCst), self.place_of(name));
        let mut latest = latest.lock().await;
        let fresh = latest.as_ref().filter(|(sent_at, _)| *sent_at > called_at);
        if let Some(answer) = fresh.and_then(|(_, answer)| answer.downcast_ref::<T>()) {
            return Ok(answer.clone());
        }
        let (sent_at, answer) = (self.clock.fetch_add(1, SeqCst), query.await?);
        *latest = Some((sent_at, Box::new(answer.clone())));
        Ok(answer)
    }

    fn place_of(&self, name: String) -> Arc<Latest> {
        let mut asked = self.asked.lock();
        asked.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if asked.len() == asked.capacity() {
                asked.retain(|_, latest| latest.strong_count() > 0);
            }
            let latest = Arc::default();
            asked.insert(name, Arc::downgrade(&latest));
            latest
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_who_come_during_a_query_share_the_next_one() {
        let (reads, sent) = (SharedReads::default(), AtomicU64::new(0));
        let query = async || {
            let number = sent.fetch_add(1, SeqCst);
            tokio::task::yield_now().await;
            Ok(number)
        };
        let answers = join_all(["a", "a", "a", "b"].map(|name| reads.read(name.into(), query()))).await;
        assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), [0, 2, 2, 1]);
    }
}
