//! Checking that a log is as it was written.

use std::collections::BTreeMap;

use loom_engine::{
    Engine, Error, Result,
    history::{Opener, Reader, Redaction},
};
use loom_journal::{
    Broken, ExecutionId, FORMAT_VERSION, Fingerprint, Key, PublicKey, Record, Sequence, State, Unusable,
    Verifier, payload::Reason,
};
use loom_store::Row;

use crate::Export;

const PAGE: usize = 4096;
const ERASED: &str = "their subject is erased";

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// What a check of a log found.
    Audit {
        /// The log.
        execution_id: ExecutionId,
        /// Whether it is as it was written.
        ok: bool,
        /// How many events, from the first, were found to be.
        events: u64,
        /// The hash of the last of those. Kept elsewhere, it shows later that none has been cut off.
        link: String,
        /// How many of them carry a signature.
        signed: u64,
        /// Whether those were checked. Without that, whoever can write the store could have made the whole chain.
        signatures_checked: bool,
        /// Whether sealed values were opened and checked too, or there are none.
        values_checked: bool;
        /// Why they were not.
        unopened: String,
        /// The first event that is not as it was written.
        broken: Broken
    }
}

/// Why a check stops.
enum Halt {
    Broken(Broken),
    Failed(Error),
}

fn broken(sequence: Sequence, reason: impl ToString) -> Halt {
    Halt::Broken(Broken { sequence, reason: reason.to_string() })
}

impl From<loom_store::Fault> for Halt {
    fn from(fault: loom_store::Fault) -> Self {
        Self::Failed(fault.into())
    }
}

/// The chain, the values and the fold of one log.
struct Check<'a> {
    verifier: Verifier<'a>,
    owner: (&'a ExecutionId, &'a str),
    state: Option<State>,
    /// A link that must be among those of the log.
    sought: Option<&'a str>,
}

impl<'a> Check<'a> {
    fn new(owner: (&'a ExecutionId, &'a str), keys: &'a [PublicKey], sought: Option<&'a str>) -> Self {
        Self { verifier: Verifier::new(owner.1, keys), owner, state: None, sought }
    }

    async fn add(&mut self, record: Record, opener: &mut Opener<'_>) -> std::result::Result<(), Halt> {
        self.verifier.check(&record).map_err(Halt::Broken)?;
        self.sought.take_if(|link| link.eq_ignore_ascii_case(&self.verifier.link.to_string()));
        let fold = async {
            let event = opener.open(record).await?.decode()?;
            match &mut self.state {
                Some(state) => state.apply(&event)?,
                None => self.state = Some(State::new(self.owner.0.clone(), self.owner.1.into(), &event)?),
            }
            Ok(())
        };
        fold.await.map_err(|error| match error {
            Error::Damaged(damaged) => broken(damaged.sequence, format!("is damaged: {}", damaged.reason)),
            error => Halt::Failed(error),
        })
    }

    fn finish(
        self,
        result: std::result::Result<(), Halt>,
        signatures_checked: bool,
        unopened: Option<String>,
    ) -> Result<Audit> {
        let Verifier { link, next, signed, .. } = self.verifier;
        let unfound = self.sought.map(|_| {
            broken(next, "is missing, or an earlier one was replaced: no event has the expected link")
        });
        let broken =
            match result.and(self.verifier.check_owner(self.owner.0).map_err(Halt::Broken)).err().or(unfound)
            {
                Some(Halt::Failed(error)) => return Err(error),
                Some(Halt::Broken(broken)) => Some(broken),
                None => None,
            };
        Ok(Audit {
            execution_id: self.owner.0.clone(),
            ok: broken.is_none(),
            events: broken.as_ref().map_or(next, |broken| broken.sequence).0,
            link: link.to_string(),
            signed,
            signatures_checked,
            values_checked: unopened.is_none(),
            unopened,
            broken,
        })
    }
}

fn check_link(link: Option<&str>) -> Result<()> {
    match link.is_none_or(|link| link.len() == 64 && link.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        true => Ok(()),
        false => Err(Error::Invalid("a link is 64 hex digits, as `loom audit verify` prints it".into())),
    }
}

/// What a row says that its log, which folds to `state`, does not. Lists, sweeps and erasures go by the row.
fn misstatement(row: &Row, state: &State, has_tombstone: bool) -> Option<&'static str> {
    let (listed, is_set_aside) = (row.listing.status, row.listing.reason == Some(Reason::Blocked));
    if row.is_shredded != has_tombstone {
        Some("on whether it is erased")
    } else if row.module != state.module {
        Some("on its module")
    } else {
        let has_ended = listed.is_terminal() || state.status.is_terminal();
        (has_ended && listed != state.status && !has_tombstone && !is_set_aside).then_some("on its status")
    }
}

impl Export {
    /// Checks it alone. See [`audit`].
    pub async fn audit(self, keys: &[PublicKey], link: Option<&str>) -> Result<Audit> {
        if !(1..=FORMAT_VERSION).contains(&self.format) {
            return Err(Error::Invalid(format!("the export {}", Unusable::Newer(self.format))));
        }
        check_link(link)?;
        let key = self.key.as_deref().map(|hex| {
            Key::from_hex(hex).ok_or(Error::Invalid("the export's `key` is not 64 hex digits".into()))
        });
        let mut opener = Opener::detached(key.transpose()?.map(Into::into), self.chunks);
        let lacks_values = opener.key().is_none() && self.events.iter().any(Record::is_sealed);
        let mut check = Check::new((&self.id, &self.flow), keys, link);
        let add_all = async {
            for record in self.events {
                check.add(record, &mut opener).await?;
            }
            let pins = |state: &State| state.module == Fingerprint::of(&self.module);
            let other = || broken(Sequence(0), "or a later one pins another module than the export has");
            check.state.as_ref().is_none_or(pins).then_some(()).ok_or_else(other)
        };
        let result = add_all.await;
        check.finish(result, !keys.is_empty(), lacks_values.then(|| ERASED.into()))
    }
}

/// Checks a log's chain, archive, values and checkpoint. With any `keys`, each event must be
/// signed by one of them, and with a `link`, one must have it.
pub async fn audit(engine: &Engine, id: &str, keys: &[PublicKey], link: Option<&str>) -> Result<Audit> {
    check_link(link)?;
    loop {
        let row = engine.history().locate(id).await?;
        let mut check = Check::new((&row.id, &row.flow), keys, link);
        let (mut reader, locked) = match engine.history().reader(&row, Redaction::Revealed).await {
            Err(Error::Damaged(it)) => {
                return check.finish(
                    Err(broken(it.sequence, format!("is damaged: {}", it.reason))),
                    false,
                    Some(it.reason),
                );
            }
            Err(Error::Locked(why)) => (engine.history().reader(&row, Redaction::Shape).await?, Some(why)),
            reader => (reader?, None),
        };
        let is_erased = row.seal.is_some() && reader.opener.key().is_none();
        let result = check_stored(engine, &row, &mut reader, &mut check).await;
        let audit = check.finish(result, !keys.is_empty(), locked.or(is_erased.then(|| ERASED.into())))?;
        // A compaction or an erasure in the meantime is not tampering.
        let now = engine.history().locate(&row.id.exactly()).await?;
        if audit.ok || (now.compacted, now.is_shredded) == (row.compacted, row.is_shredded) {
            return Ok(audit);
        }
    }
}

async fn check_stored(
    engine: &Engine,
    row: &Row,
    reader: &mut Reader<'_>,
    check: &mut Check<'_>,
) -> std::result::Result<(), Halt> {
    let (store, mut kept) = (engine.store(), BTreeMap::new());
    let (mut from, mut has_tombstone) = (Sequence(0), false);
    while from <= row.compacted {
        let page = store.events(&row.id, from, PAGE).await?;
        from = page.last().map_or(row.compacted, |last| last.sequence).next();
        kept.extend(page.into_iter().filter(|it| it.sequence <= row.compacted).map(|it| (it.sequence, it)));
    }
    while check.verifier.next <= row.tip {
        let next = check.verifier.next;
        let page = match next.0 {
            0 => Vec::from_iter(kept.remove(&next)),
            _ if next > row.compacted => store.events(&row.id, next, PAGE).await?,
            _ => (store.segment(&row.id, next).await?.map(|it| it.records(&row.id)).transpose())
                .map_err(|why| broken(next, format!("is in a part of the archive that {why}")))?
                .unwrap_or_default(),
        };
        if page.first().is_none_or(|first| first.sequence != next) {
            return Err(broken(next, "is missing"));
        }
        // Readers look in the log first for whatever comes after the checkpoint.
        let end = if next > row.compacted { row.tip } else { row.compacted };
        for record in page.into_iter().take_while(|record| record.sequence <= end) {
            let at = record.sequence;
            has_tombstone = record.event_type == "PAYLOAD_SHREDDED";
            if kept.remove(&at).is_some_and(|copy| copy != record) {
                return Err(broken(at, "differs from its copy in the archive"));
            }
            check.add(record, &mut reader.opener).await?;
            if at == row.compacted && at.0 > 0 {
                let unlike = |why: String| {
                    broken(at, format!("has a checkpoint that is not the fold of the log{why}"))
                };
                match reader.checkpoint(at).await {
                    Ok(None) if row.seal.is_some() && reader.opener.key().is_none() => {}
                    Ok(state) if state == check.state => {}
                    Ok(_) => return Err(unlike(String::new())),
                    Err(Error::Checkpoint(.., why)) => return Err(unlike(format!(": it {why}"))),
                    Err(error) => return Err(Halt::Failed(error)),
                }
            }
        }
    }
    // Read before the row, so that an event which is only new is not taken for a stray.
    let stray = store.events(&row.id, row.tip.next(), 1).await?.pop();
    match (stray, store.find(&row.id).await?) {
        (Some(stray), Some(now)) if stray.sequence > now.tip => {
            Err(broken(stray.sequence, "was inserted after the end of the log"))
        }
        _ if check.verifier.link != row.link => Err(broken(
            row.tip.next(),
            "is missing, or the last was replaced: the log does not end as its row says",
        )),
        _ => match check.state.as_ref().and_then(|state| misstatement(row, state, has_tombstone)) {
            Some(how) => Err(broken(row.tip, format!("ends a log whose row differs from it {how}"))),
            None => Ok(()),
        },
    }
}
