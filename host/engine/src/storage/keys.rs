//! Finding, making, wrapping and destroying the keys that seal subjects' data.
//!
//! A master key wraps each subject's key. A subject's key wraps the key of each family that the subject has
//! started, and the family's key seals that family's values. No subject's key is cached, so an erasure by any
//! process holds at once for all processes.

use std::sync::{Arc, OnceLock};

use loom_journal::{Attributes, DamagedEvent, Digest, Key, Link, PublicKey, RecordEncoder, Sequence, Signer};
use loom_store::{Row, Store, Subject, SubjectStage, WrappedKey};

use super::{Notary, Storage, open_text, seal_text};
use crate::error::{Error, Result};

/// Stored in place of a destroyed key, so that the key is not mistaken for a missing one.
const DESTROYED: &str = "erased";
/// Stored in place of a master key's name, when there is no master key.
const UNWRAPPED: &str = "plain";
/// The id of the entry that names the master key in use. It is stored before the first key is.
const WRAPPING: &str = "#wrapping";

/// The id of the key under which the keys of queues and the indexed values of subjects are hashed.
const QUEUE_HASHING: &str = "#queues";
/// The id of the key that signs scoped tokens and approval links.
const SIGNING: &str = "#signing";

/// The keys that a node is given when it starts.
#[derive(Default)]
pub struct Keyring {
    /// The first master key wraps subjects' keys. Any of them may unwrap one.
    pub masters: Vec<Key>,
    /// Signs every event.
    pub signer: Option<Arc<Signer>>,
}

/// The name under which the store refers to a master key.
fn name_of(master: &Key) -> String {
    master.hash(b"its name").to_hex()[..16].into()
}

/// What the store finds a subject by. It is a hash, because a subject's name is often personal data.
pub fn subject_tag(tenant: Option<&str>, name: &str) -> String {
    Digest::of(&["subject", tenant.unwrap_or_default(), name].map(str::as_bytes)).to_string()
}

/// A correlation key is often personal data, such as an address, so the store indexes only its hash.
pub fn correlation_hash(key: &str) -> String {
    Digest::of(&[b"correlation", key.as_bytes()]).to_string()
}

fn attribute_term(name: &str, value: &str, secret: Option<&Key>) -> Digest {
    let term = Digest::of(&[b"attribute", name.as_bytes(), value.as_bytes()]);
    match secret {
        Some(secret) => Digest::of(&[secret.hash(&term.0.to_be_bytes()).as_bytes()]),
        None => term,
    }
}

/// Like [`Keys::attribute_terms`], for a caller that has loaded the `secret` of a subject's attributes.
pub(crate) fn attribute_terms(attributes: &Attributes, secret: Option<&Key>) -> Vec<Digest> {
    attributes.0.iter().map(|(name, value)| attribute_term(name, value, secret)).collect()
}

/// The keys in the store, and the node's own keys that open them.
pub struct Keys {
    storage: Arc<Storage>,
    keyring: OnceLock<Keyring>,
    queue_key: OnceLock<Key>,
    signing_key: OnceLock<Key>,
}

impl Keys {
    pub(crate) fn new(storage: Arc<Storage>) -> Self {
        Self { storage, keyring: OnceLock::new(), queue_key: OnceLock::new(), signing_key: OnceLock::new() }
    }

    pub(crate) fn set_keyring(&self, keyring: Keyring) {
        assert!(self.keyring.set(keyring).is_ok(), "the engine was used before it had its keyring");
    }

    fn keyring(&self) -> &Keyring {
        self.keyring.get_or_init(Keyring::default)
    }

    fn store(&self) -> &dyn Store {
        self.storage.store()
    }

    /// The key that checks this node's signatures.
    pub fn public_key(&self) -> Option<PublicKey> {
        self.keyring().signer.as_ref().map(|signer| signer.public_key())
    }

    /// An encoder for the events that follow the link `last`. It seals under `key`, and signs as this node.
    pub fn encoder(&self, last: Link, key: Option<Arc<Key>>) -> RecordEncoder {
        RecordEncoder::new(last, key, self.keyring().signer.clone())
    }

    /// Seals text whose subject is not known yet, if this node has a master key.
    pub fn seal_with_master(&self, text: String) -> String {
        seal_text(self.keyring().masters.first(), text)
    }

    /// Undoes [`seal_with_master`](Self::seal_with_master). Returns `None` if this node lacks the key.
    pub fn open_with_master(&self, text: &str) -> Option<String> {
        let masters = self.keyring().masters.iter().map(Some);
        masters.chain([None]).find_map(|key| open_text(key, text.into()))
    }

    /// The stored form of the key `id`.
    fn wrap(&self, id: &str, key: &Key) -> String {
        match self.keyring().masters.first() {
            Some(master) => format!("{} {}", name_of(master), master.wrap(id, key)),
            None => format!("{UNWRAPPED} {}", *key.to_hex()),
        }
    }

    /// Reads the stored form of the key `id`. Returns `None` if the key has been destroyed.
    fn unwrap(&self, id: &str, text: &str) -> Result<Option<Key>> {
        let key = match text.split_once(' ') {
            None if text == DESTROYED => return Ok(None),
            None => None,
            Some((UNWRAPPED, hex)) => Key::from_hex(hex),
            Some((name, wrapped)) => {
                let Some(master) = self.keyring().masters.iter().find(|master| name_of(master) == name)
                else {
                    return Err(Error::Locked(format!(
                        "the key {id} is wrapped by the master key {name}, which is not in LOOM_MASTER_KEY"
                    )));
                };
                master.unwrap(id, wrapped)
            }
        };
        match key {
            Some(key) => Ok(Some(key)),
            None => Err(Error::Locked(format!("the key {id} is corrupt; restore keys.db from a backup"))),
        }
    }

    async fn stored_key(&self, id: &str) -> Result<String> {
        let missing = || {
            format!("the key {id} of a subject is missing, and was not erased; restore keys.db from a backup")
        };
        self.store().encryption_key(id).await?.ok_or_else(|| Error::Locked(missing()))
    }

    /// The secret under which the keys of queues are hashed. The first call on a store makes it.
    ///
    /// The whole store has one such secret, because executions of different subjects may share a key.
    async fn queue_key(&self) -> Result<&Key> {
        self.secret(QUEUE_HASHING, &self.queue_key).await
    }

    /// Signs and checks the credentials that the store does not keep. The first call on a store makes the key.
    pub async fn notary(&self) -> Result<Notary<'_>> {
        self.secret(SIGNING, &self.signing_key).await.map(Notary::new)
    }

    /// Like [`notary`](Self::notary), but it makes no key. Use it to check text from an unknown caller.
    pub async fn existing_notary(&self) -> Result<Option<Notary<'_>>> {
        Ok(self.existing_secret(SIGNING, &self.signing_key).await?.map(Notary::new))
    }

    /// The secret under which subjects' indexed values are hashed, if it has been made.
    pub async fn existing_queue_key(&self) -> Result<Option<&Key>> {
        self.existing_secret(QUEUE_HASHING, &self.queue_key).await
    }

    async fn existing_secret<'a>(&self, id: &str, cache: &'a OnceLock<Key>) -> Result<Option<&'a Key>> {
        if cache.get().is_none() && self.store().encryption_key(id).await?.is_none() {
            return Ok(None);
        }
        self.secret(id, cache).await.map(Some)
    }

    /// Reads the store's secret `id` into `cache`, and makes the secret if there is none.
    async fn secret<'a>(&self, id: &str, cache: &'a OnceLock<Key>) -> Result<&'a Key> {
        loop {
            if let Some(key) = cache.get() {
                return Ok(key);
            }
            match self.storage.retry_store(|| self.store().encryption_key(id)).await? {
                Some(text) => {
                    let destroyed =
                        || Error::Locked(format!("the key {id} is corrupt; restore keys.db from a backup"));
                    // Another task may have read the same key meanwhile.
                    drop(cache.set(self.unwrap(id, &text)?.ok_or_else(destroyed)?));
                }
                None => {
                    // A node that has the wrong master key would store a secret that the other nodes cannot read.
                    if !self.keyring().masters.is_empty()
                        || self.store().encryption_key(WRAPPING).await?.is_some()
                    {
                        self.check_wrapping().await?;
                    }
                    let text = self.wrap(id, &Key::generate());
                    self.storage.retry_store(|| self.store().swap_encryption_key(id, None, &text)).await?;
                }
            }
        }
    }

    /// Calls [`queue_key`](Self::queue_key) only if it is needed, so that a store with no keyed limit has no secret.
    pub async fn queue_key_if(&self, is_needed: bool) -> Result<Option<&Key>> {
        if is_needed { self.queue_key().await.map(Some) } else { Ok(None) }
    }

    /// What [`queue_key`](Self::queue_key) has returned, if it has been called.
    pub(crate) fn loaded_queue_key(&self) -> Option<&Key> {
        self.queue_key.get()
    }

    /// The hashes under which the store indexes `attributes`. A subject's hashes are keyed, so that nobody can
    /// guess its values from them.
    pub async fn attribute_terms(&self, attributes: &Attributes, has_subject: bool) -> Result<Vec<Digest>> {
        let secret = self.queue_key_if(has_subject && !attributes.is_empty()).await?;
        Ok(attribute_terms(attributes, secret))
    }

    /// The hashes that an execution with this attribute may have, with a subject or without one.
    pub async fn terms_to_search(&self, name: &str, value: &str) -> Result<Vec<Digest>> {
        let mut terms = vec![attribute_term(name, value, None)];
        // A search must not make the secret. Without one, no subject has an attribute.
        if let Some(secret) = self.existing_queue_key().await? {
            terms.push(attribute_term(name, value, Some(secret)));
        }
        Ok(terms)
    }

    /// True if the key of the subject `id` has been destroyed.
    pub async fn is_destroyed(&self, id: &str) -> Result<bool> {
        Ok(self.stored_key(id).await? == DESTROYED)
    }

    /// Destroys the key of the subject `id`. After that, nothing that was sealed for the subject can be opened.
    pub async fn destroy(&self, id: &str) -> Result<()> {
        while !self.store().swap_encryption_key(id, Some(&self.stored_key(id).await?), DESTROYED).await? {}
        Ok(())
    }

    /// Records that the missing key of the subject `id` is gone for good.
    pub async fn abandon(&self, id: &str) -> Result<()> {
        self.store().swap_encryption_key(id, None, DESTROYED).await?;
        Ok(())
    }

    /// The key of the subject `id`, unless it has been destroyed.
    pub async fn subject_key(&self, id: &str) -> Result<Option<Key>> {
        self.unwrap(id, &self.stored_key(id).await?)
    }

    /// The family's key in `seal`, unless its subject's key has been destroyed.
    pub async fn unseal(&self, seal: &WrappedKey) -> Result<Option<Arc<Key>>> {
        let subject = &seal.subject;
        let Some(subject_key) = self.subject_key(subject).await? else { return Ok(None) };
        let damaged = || DamagedEvent {
            sequence: Sequence(0),
            reason: format!("the key {subject} does not open what was sealed under it"),
        };
        Ok(Some(subject_key.unwrap(subject, &seal.key).ok_or_else(damaged)?.into()))
    }

    /// The key that opens the log of `row`. Returns `None` if the log is not sealed.
    pub async fn key_of(&self, row: &Row) -> Result<Option<Arc<Key>>> {
        let Some(seal) = &row.wrapped_key else { return Ok(None) };
        let key = if row.is_shredded { None } else { self.unseal(seal).await? };
        key.map(Some).ok_or_else(|| Error::Erased(row.id.clone()))
    }

    /// Wraps a `family`'s key under the key of the subject `name`. A new subject gets its key here.
    pub async fn seal(&self, tenant: Option<&str>, name: &str, family: &Key) -> Result<WrappedKey> {
        let tag = subject_tag(tenant, name);
        loop {
            match self.store().subjects(Some(&tag)).await?.into_iter().next() {
                Some(Subject { id, stage: SubjectStage::Open, tag }) => {
                    if let Some(key) = self.subject_key(&id).await? {
                        return Ok(WrappedKey { key: key.wrap(&id, family).into(), subject: id });
                    }
                    // The subject was erased after the backup that these logs were restored from.
                    self.store().put_subject(Subject { id, tag, stage: SubjectStage::Closing }).await?;
                }
                Some(Subject { stage: SubjectStage::Closing, .. }) => return Err(Error::subject_is_closing()),
                _ => {
                    // The key is stored first, so that no subject is ever without one. If another caller
                    // creates the subject first, this key is never used.
                    let id = self.make_key().await?;
                    self.store()
                        .put_subject(Subject { id, tag: tag.clone(), stage: SubjectStage::Open })
                        .await?;
                }
            }
        }
    }

    /// Checks that this node can wrap a new key as the stored keys are wrapped. Returns their master key's name.
    async fn check_wrapping(&self) -> Result<String> {
        let masters = &self.keyring().masters;
        let refuse = |why: &str| Err(Error::Locked(why.into()));
        if masters.is_empty() && self.store().leaves_copies_of_keys() {
            return refuse(
                "a subject needs LOOM_MASTER_KEY on PostgreSQL, which keeps old copies of rows; `loom key new` makes one",
            );
        }
        let own = masters.first().map_or(UNWRAPPED.into(), name_of);
        loop {
            let name = match self.store().encryption_key(WRAPPING).await? {
                Some(name) if name == own || masters.iter().any(|master| name_of(master) == name) => {
                    return Ok(name);
                }
                Some(name) if name != UNWRAPPED && masters.is_empty() => {
                    return refuse("the keys here are wrapped, so a new one needs LOOM_MASTER_KEY");
                }
                Some(name) if name != UNWRAPPED => {
                    return refuse(&format!(
                        "the keys here are wrapped by the master key {name}, which is not in LOOM_MASTER_KEY"
                    ));
                }
                // A new keys.db would be lost when the operator restores the old one.
                None if !self.store().keyless_subjects().await?.is_empty() => {
                    return refuse(
                        "the subjects' keys are missing; restore keys.db from a backup, or give them up with `loom key abandon`",
                    );
                }
                name => name,
            };
            self.store().swap_encryption_key(WRAPPING, name.as_deref(), &own).await?;
        }
    }

    /// Stores a new key for a subject, and returns its id.
    async fn make_key(&self) -> Result<Arc<str>> {
        self.check_wrapping().await?;
        let id = self.storage.clock().entropy().to_string();
        self.store().swap_encryption_key(&id, None, &self.wrap(&id, &Key::generate())).await?;
        Ok(id.into())
    }

    /// Wraps every subject's key with the first master key. Returns how many keys that changed.
    pub async fn rewrap(&self) -> Result<u64> {
        let Some(master) = self.keyring().masters.first() else {
            return Err(Error::Invalid(
                "there is no master key; set LOOM_MASTER_KEY to the new one, and then any old ones".into(),
            ));
        };
        let name = name_of(master);
        let old_name = self.check_wrapping().await?;
        let mut count = 0;
        let mut failures = Vec::new();
        for id in self.store().encryption_key_ids().await?.into_iter().filter(|id| id != WRAPPING) {
            let old = self.stored_key(&id).await?;
            if old.starts_with(&name) {
                continue;
            }
            match self.unwrap(&id, &old) {
                // The write is conditional, or it could bring back a key that has just been destroyed.
                Ok(Some(key)) => {
                    count += u64::from(
                        self.store().swap_encryption_key(&id, Some(&old), &self.wrap(&id, &key)).await?,
                    )
                }
                Ok(None) => {}
                Err(error) => failures.push(error),
            }
        }
        if let Some(first) = failures.first() {
            let failed = failures.len();
            return Err(Error::Locked(format!("{count} keys are rewrapped, and {failed} are not: {first}")));
        }
        self.store().swap_encryption_key(WRAPPING, Some(&old_name), &name).await?;
        Ok(count)
    }
}
