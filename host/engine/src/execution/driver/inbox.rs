//! The part of a chain's inbox that is in memory: a few messages of each topic that the flow waits on.
//!
//! The driver reads a backlog one page at a time, as the flow consumes it. So continuing as new costs the same
//! however many messages are waiting.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use loom_journal::{FrameNo, Millis};
use loom_store::{MailNo, Message};

#[derive(Default)]
struct Topic {
    /// The frames that wait to receive a message. The first of them gets the next message.
    waiters: BTreeSet<FrameNo>,
    messages: VecDeque<Message>,
    /// The last message that has been read. The next read starts after it, because a consumed message stays in the
    /// store until its consumption is committed.
    read_to: MailNo,
    /// True if the store has no more messages up to [`Inbox::latest`].
    is_fully_read: bool,
}

pub(super) struct Inbox {
    /// The latest mail that the driver knows of. Later messages are ignored until the mailbox is read again, so
    /// that all topics are compared as of one instant.
    pub(super) latest: MailNo,
    /// The driver has read every notice up to this mail.
    pub(super) notices_read: MailNo,
    /// When the driver last read the mailbox.
    pub(super) read_at: Millis,
    /// True if the driver must read the mailbox again.
    pub(super) is_stale: bool,
    topics: HashMap<Arc<str>, Topic>,
    /// The topics that may need another page of messages.
    topics_to_check: BTreeSet<Arc<str>>,
}

impl Inbox {
    pub(super) fn new(latest: MailNo) -> Self {
        Self {
            latest,
            notices_read: MailNo(0),
            read_at: 0,
            is_stale: latest > MailNo(0),
            topics: HashMap::new(),
            topics_to_check: BTreeSet::new(),
        }
    }

    pub(super) fn peek(&self, topic: &str) -> Option<&Message> {
        self.topics.get(topic)?.messages.front()
    }

    pub(super) fn pop(&mut self, topic: &str) -> Option<Message> {
        self.topics.get_mut(topic)?.messages.pop_front()
    }

    pub(super) fn first_waiter(&self, topic: &str) -> Option<FrameNo> {
        self.topics.get(topic)?.waiters.first().copied()
    }

    /// Adds or removes a waiter on the topic `name`, and returns the topic's first waiter.
    pub(super) fn set_waiting(
        &mut self,
        name: &Arc<str>,
        frame_no: FrameNo,
        is_waiting: bool,
    ) -> Option<FrameNo> {
        // A chain that has never had mail has nothing to read.
        let is_fully_read = self.latest == MailNo(0);
        let topic =
            self.topics.entry(name.clone()).or_insert_with(|| Topic { is_fully_read, ..Topic::default() });
        if is_waiting {
            topic.waiters.insert(frame_no);
        } else {
            topic.waiters.remove(&frame_no);
        }
        self.topics_to_check.insert(name.clone());
        topic.waiters.first().copied()
    }

    /// Notes that the store has new messages on the topic `name`.
    pub(super) fn note_new_messages(&mut self, name: &str) {
        if let Some(topic) = self.topics.get_mut(name) {
            topic.is_fully_read = false;
            self.topics_to_check.insert(name.into());
        }
    }

    /// Finds a topic that has a waiter and no message in memory, but may have messages in the store. Returns the
    /// topic's name, and the mail after which to read.
    pub(super) fn next_to_read(&mut self) -> Option<(Arc<str>, MailNo)> {
        while let Some(name) = self.topics_to_check.pop_first() {
            let topic = &self.topics[&name];
            if !topic.is_fully_read && !topic.waiters.is_empty() && topic.messages.is_empty() {
                return Some((name, topic.read_to));
            }
        }
        None
    }

    /// Adds the messages that the store has returned for the topic `name`.
    pub(super) fn add_page(&mut self, name: &Arc<str>, page: Vec<Message>) {
        let topic = self.topics.entry(name.clone()).or_default();
        topic.is_fully_read = page.last().is_none_or(|last| last.no >= self.latest);
        topic.messages.extend(page.into_iter().filter(|message| message.no <= self.latest));
        if let Some(last) = topic.messages.back() {
            topic.read_to = last.no;
        }
    }
}
