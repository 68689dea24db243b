//! Finding, making, wrapping and destroying keys.

use std::sync::Arc;

use loom_journal::{Damaged, Digest, Key, Link, PublicKey, Scribe, Sequence, Signer};
use loom_store::{Row, Seal, Stage, Subject};

use crate::{Engine, Error, Result, host::Host};

/// Takes a key's place, so that it is not mistaken for one that is missing.
const DESTROYED: &str = "erased";
const UNWRAPPED: &str = "plain";
/// Is among the keys from the first on, and names what they were last wrapped by.
const WRAPPING: &str = "#wrapping";
const ASIDE: &str = "~m";

/// The keys that a node is given.
#[derive(Default)]
pub struct Keyring {
    /// The first wraps subjects' keys, and any may unwrap them.
    pub masters: Vec<Key>,
    /// Signs every event.
    pub signer: Option<Arc<Signer>>,
}

fn name_of(master: &Key) -> String {
    master.hash(b"its name").to_hex()[..16].into()
}

/// Seals something that is not an event, such as mail.
pub(crate) fn seal_aside(key: Option<&Key>, text: String) -> String {
    if let Some(key) = key { format!("{ASIDE}{}", key.seal_text(ASIDE, &text)) } else { text }
}

/// The inverse of that.
pub(crate) fn open_aside(key: Option<&Key>, text: String) -> Option<String> {
    match text.strip_prefix(ASIDE) {
        Some(sealed) => key?.open_text(ASIDE, sealed),
        None => Some(text),
    }
}

pub(super) fn tag(tenant: Option<&str>, name: &str) -> String {
    Digest::of(&["subject", tenant.unwrap_or_default(), name].map(str::as_bytes)).to_string()
}

impl Engine {
    /// Seals text whose subject is not known yet, if this node has a master key.
    pub fn seal_unclaimed(&self, text: String) -> String {
        seal_aside(self.host.keyring().masters.first(), text)
    }

    /// The inverse of that. Returns `None` if this node lacks the key.
    pub fn open_unclaimed(&self, text: &str) -> Option<String> {
        let masters = self.host.keyring().masters.iter().map(Some);
        masters.chain([None]).find_map(|key| open_aside(key, text.into()))
    }
}

impl Host {
    fn keyring(&self) -> &Keyring {
        self.keyring.get_or_init(Keyring::default)
    }

    pub(crate) fn scribe(&self, last: Link, key: Option<Arc<Key>>) -> Scribe {
        Scribe::new(last, key, self.keyring().signer.clone())
    }

    fn wrap(&self, id: &str, key: &Key) -> String {
        match self.keyring().masters.first() {
            Some(master) => format!("{} {}", name_of(master), master.wrap(id, key)),
            None => format!("{UNWRAPPED} {}", *key.to_hex()),
        }
    }

    fn unwrap(&self, id: &str, text: &str) -> Result<Option<Key>> {
        let key = match text.split_once(' ') {
            None if text == DESTROYED => return Ok(None),
            Some((UNWRAPPED, hex)) => Key::from_hex(hex),
            Some((name, wrapped)) => {
                let lacking = || {
                    format!(
                        "the key {id} is wrapped by the master key {name}, which is not in LOOM_MASTER_KEY"
                    )
                };
                let master = self.keyring().masters.iter().find(|master| name_of(master) == name);
                master.ok_or_else(|| Error::Locked(lacking()))?.unwrap(id, wrapped)
            }
            None => None,
        };
        key.map(Some)
            .ok_or_else(|| Error::Locked(format!("the key {id} is corrupt; restore keys.db from a backup")))
    }

    async fn key_text(&self, id: &str) -> Result<String> {
        let missing = || {
            format!("the key {id} of a subject is missing, and was not erased; restore keys.db from a backup")
        };
        self.store.key(id).await?.ok_or_else(|| Error::Locked(missing()))
    }

    pub(super) async fn is_destroyed(&self, id: &str) -> Result<bool> {
        Ok(self.key_text(id).await? == DESTROYED)
    }

    pub(super) async fn destroy(&self, id: &str) -> Result<()> {
        while !self.store.swap_key(id, Some(&self.key_text(id).await?), DESTROYED).await? {}
        Ok(())
    }

    /// A subject's own key, unless it has been destroyed.
    pub(crate) async fn subject_key(&self, id: &str) -> Result<Option<Key>> {
        self.unwrap(id, &self.key_text(id).await?)
    }

    /// The family's key, unless its subject's has been destroyed.
    pub(crate) async fn unseal(&self, Seal { subject, key }: &Seal) -> Result<Option<Arc<Key>>> {
        let Some(subjects) = self.subject_key(subject).await? else { return Ok(None) };
        let unfit = || Damaged {
            sequence: Sequence(0),
            reason: format!("the key {subject} does not open what was sealed under it"),
        };
        Ok(Some(subjects.unwrap(subject, key).ok_or_else(unfit)?.into()))
    }

    /// The key that opens `row`, if it needs one.
    pub(crate) async fn key_of(&self, row: &Row) -> Result<Option<Arc<Key>>> {
        let Some(seal) = &row.seal else { return Ok(None) };
        let key = if row.is_shredded { None } else { self.unseal(seal).await? };
        key.map(Some).ok_or_else(|| Error::Erased(row.id.clone()))
    }

    /// Puts a family's key under a subject's, which is made if it is new.
    pub(crate) async fn seal(&self, tenant: Option<&str>, name: &str, family: &Key) -> Result<Seal> {
        let tag = tag(tenant, name);
        loop {
            match self.store.subjects(Some(&tag)).await?.into_iter().next() {
                Some(Subject { id, stage: Stage::Open, tag }) => {
                    match self.subject_key(&id).await? {
                        Some(key) => return Ok(Seal { key: key.wrap(&id, family).into(), subject: id }),
                        // It was erased after the backup that these logs are from.
                        None => self.store.put_subject(Subject { id, tag, stage: Stage::Closing }).await?,
                    }
                }
                Some(Subject { stage: Stage::Closing, .. }) => return Err(Error::closing()),
                // The key first, so that no subject is ever without one. If a rival wins, it seals nothing.
                _ => {
                    self.store
                        .put_subject(Subject {
                            id: self.make_key().await?,
                            tag: tag.clone(),
                            stage: Stage::Open,
                        })
                        .await?
                }
            }
        }
    }

    /// Checks that a key made here would belong with the others, and returns what those are wrapped by.
    async fn check_wrapping(&self) -> Result<String> {
        let (masters, refuse) = (&self.keyring().masters, |why: &str| Err(Error::Locked(why.into())));
        if masters.is_empty() && self.store.leaves_copies_of_keys() {
            return refuse(
                "a subject needs LOOM_MASTER_KEY on PostgreSQL, which keeps old copies of rows; `loom key new` makes one",
            );
        }
        let own = masters.first().map_or(UNWRAPPED.into(), name_of);
        loop {
            let name = match self.store.key(WRAPPING).await? {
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
                // A new file would be lost when the old one is put back.
                None if !self.store.keyless_subjects().await?.is_empty() => {
                    return refuse(
                        "the subjects' keys are missing; restore keys.db from a backup, or give them up with `loom key abandon`",
                    );
                }
                name => name,
            };
            self.store.swap_key(WRAPPING, name.as_deref(), &own).await?;
        }
    }

    async fn make_key(&self) -> Result<Arc<str>> {
        self.check_wrapping().await?;
        let id = self.clock.entropy().to_string();
        self.store.swap_key(&id, None, &self.wrap(&id, &Key::generate())).await?;
        Ok(id.into())
    }
}

impl Engine {
    /// Gives the node its keys, before anything is asked of it.
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        assert!(self.host.keyring.set(keyring).is_ok(), "it has been used without them");
        self
    }

    /// What checks this node's signatures.
    pub fn public_key(&self) -> Option<PublicKey> {
        self.host.keyring().signer.as_ref().map(|signer| signer.public_key())
    }

    /// Wraps every subject's key by the first master key, and says how many were not.
    pub async fn rewrap(&self) -> Result<u64> {
        let (host, mut count) = (&self.host, 0);
        let unset = || {
            Error::Invalid(
                "there is no master key; set LOOM_MASTER_KEY to the new one, and then any old ones".into(),
            )
        };
        let name = name_of(host.keyring().masters.first().ok_or_else(unset)?);
        let (before, mut failures) = (host.check_wrapping().await?, Vec::new());
        for id in host.store.key_ids().await?.into_iter().filter(|id| id != WRAPPING) {
            let old = host.key_text(&id).await?;
            match if old.starts_with(&name) { Ok(None) } else { host.unwrap(&id, &old) } {
                // Conditional, or it could bring back a key that has just been destroyed.
                Ok(Some(key)) => {
                    count += u64::from(host.store.swap_key(&id, Some(&old), &host.wrap(&id, &key)).await?)
                }
                Ok(None) => {}
                Err(error) => failures.push(error),
            }
        }
        match failures.first() {
            Some(first) => Err(Error::Locked(format!(
                "{count} keys are rewrapped, and {} are not: {first}",
                failures.len()
            ))),
            None => Ok(host.store.swap_key(WRAPPING, Some(&before), &name).await.map(|_| count)?),
        }
    }

    /// Erases every subject whose key is missing, and says how many that is.
    pub async fn abandon_keys(&self) -> Result<u64> {
        let subjects = self.store().keyless_subjects().await?;
        for subject in &subjects {
            self.store().put_subject(Subject { stage: Stage::Closing, ..subject.clone() }).await?;
            self.store().swap_key(&subject.id, None, DESTROYED).await?;
        }
        self.finish_erasures().await.map(|_| subjects.len() as u64)
    }
}
