//! The part of a chain's inbox that is in memory: a few messages of each topic being waited on.
//!
//! A backlog is read as it is consumed, never whole, so a rollover costs the same behind any queue.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use loom_journal::{FrameNo, Millis};
use loom_store::{MailNo, Message};

#[derive(Default)]
struct Topic {
    waiters: BTreeSet<FrameNo>,
    messages: VecDeque<Message>,
    /// The store still has messages whose consumption is not committed, so reads go on from here.
    read_to: MailNo,
    /// Whether the store has no more, up to [`Inbox::latest`].
    is_exhausted: bool,
}

pub(super) struct Inbox {
    /// The latest mail that the driver knows of. Later messages are ignored until the mailbox is
    /// read again, so that all topics are compared at one instant.
    pub(super) latest: MailNo,
    /// The latest notice that it has read.
    pub(super) notices_read: MailNo,
    /// When it last looked.
    pub(super) read_at: Millis,
    /// Whether it must look again.
    pub(super) is_stale: bool,
    topics: HashMap<Arc<str>, Topic>,
    /// Topics that may need a read.
    thirsty: BTreeSet<Arc<str>>,
}

impl Inbox {
    pub(super) fn new(latest: MailNo) -> Self {
        let (topics, thirsty) = Default::default();
        Self { latest, notices_read: MailNo(0), read_at: 0, is_stale: latest > MailNo(0), topics, thirsty }
    }

    pub(super) fn peek(&self, topic: &str) -> Option<&Message> {
        self.topics.get(topic)?.messages.front()
    }

    pub(super) fn first_waiter(&self, topic: &str) -> Option<FrameNo> {
        self.topics.get(topic)?.waiters.first().copied()
    }

    pub(super) fn pop(&mut self, topic: &str) -> Option<Message> {
        self.topics.get_mut(topic)?.messages.pop_front()
    }

    /// Adds or removes a waiter, and returns the one now first in line.
    pub(super) fn set_waiting(&mut self, name: &Arc<str>, no: FrameNo, is_waiting: bool) -> Option<FrameNo> {
        let is_exhausted = self.latest == MailNo(0);
        let topic =
            self.topics.entry(name.clone()).or_insert_with(|| Topic { is_exhausted, ..Topic::default() });
        if is_waiting {
            topic.waiters.insert(no);
        } else {
            topic.waiters.remove(&no);
        }
        self.thirsty.insert(name.clone());
        topic.waiters.first().copied()
    }

    /// Notes that the store has new messages of this topic.
    pub(super) fn refresh(&mut self, name: &str) {
        if let Some(topic) = self.topics.get_mut(name) {
            topic.is_exhausted = false;
            self.thirsty.insert(name.into());
        }
    }

    /// A topic that is waited on and has nothing in memory, and where to read it from.
    pub(super) fn next_to_read(&mut self) -> Option<(Arc<str>, MailNo)> {
        while let Some(name) = self.thirsty.pop_first() {
            let topic = &self.topics[&name];
            if !topic.is_exhausted && !topic.waiters.is_empty() && topic.messages.is_empty() {
                return Some((name, topic.read_to));
            }
        }
        None
    }

    pub(super) fn fill(&mut self, name: &Arc<str>, page: Vec<Message>) {
        let topic = self.topics.entry(name.clone()).or_default();
        topic.is_exhausted = page.last().is_none_or(|last| last.no >= self.latest);
        topic.messages.extend(page.into_iter().filter(|message| message.no <= self.latest));
        topic.read_to = topic.messages.back().map_or(topic.read_to, |last| last.no);
    }
}
