//! Checking that a log is as it was written.
//!
//! [`log_check`] checks the events themselves, whether they come from the store or from an export. [`stored`] adds
//! the checks on how the store holds them. Tampering is a finding in the [`Audit`], and not an error. Nothing here
//! writes to the store.

mod log_check;
mod report;
mod stored;

use log_check::{AuditError, CheckResult, LogCheck};
use loom_engine::{
    Engine, Error, Result,
    history::{Opener, Redaction},
};
use loom_journal::{Chunk, FORMAT_VERSION, Fingerprint, Key, PublicKey, Record, Sequence, UnpackError};
use loom_store::Row;
pub use report::Audit;
use stored::check_stored;

use crate::Export;

/// What [`Audit::unopened`] says about the values of an erased log.
const SUBJECT_IS_ERASED: &str = "their subject is erased";

/// Checks a stored log: its chain of links, its archive, its values, its checkpoint and its row.
///
/// If there are any `keys`, every event must be signed by one of them. If `link` is given, some event must have
/// that link.
pub async fn audit(engine: &Engine, id: &str, keys: &[PublicKey], link: Option<&str>) -> Result<Audit> {
    check_link_format(link)?;
    loop {
        let row = engine.history().locate(id).await?;
        let mut check = LogCheck::new(&row.id, &row.flow, keys, link);
        let (mut reader, key_problem) = match engine.history().reader(&row, Redaction::Revealed).await {
            Ok(reader) => (reader, None),
            // The chain of links can be checked without the subject's key.
            Err(Error::Locked(why)) => (engine.history().reader(&row, Redaction::Shape).await?, Some(why)),
            Err(Error::Damaged(damaged)) => {
                let audit = check.finish(Err(AuditError::damaged(&damaged)), Some(damaged.reason))?;
                return Ok(Audit { signatures_checked: false, ..audit });
            }
            Err(error) => return Err(error),
        };
        let lacks_key = row.wrapped_key.is_some() && reader.opener.key().is_none();
        let unopened = key_problem.or_else(|| lacks_key.then(|| SUBJECT_IS_ERASED.into()));
        let result = check_stored(engine.store(), &row, &mut reader, &mut check).await;
        let audit = check.finish(result, unopened)?;

        // A compaction or an erasure during the audit can look like tampering, so the audit then starts again.
        let current = engine.history().locate(&row.id.with_generation()).await?;
        if audit.ok || !was_compacted_or_erased(&row, &current) {
            return Ok(audit);
        }
    }
}

fn was_compacted_or_erased(earlier: &Row, later: &Row) -> bool {
    earlier.compacted != later.compacted || earlier.is_shredded != later.is_shredded
}

impl Export {
    /// Checks the exported log, without a store. `keys` and `link` mean what they do for [`audit`].
    pub async fn audit(self, keys: &[PublicKey], link: Option<&str>) -> Result<Audit> {
        if !(1..=FORMAT_VERSION).contains(&self.format) {
            return Err(Error::Invalid(format!("the export {}", UnpackError::Newer(self.format))));
        }
        check_link_format(link)?;
        let mut opener = export_opener(self.key.as_deref(), self.chunks)?;
        let lacks_key = opener.key().is_none() && self.events.iter().any(Record::is_sealed);
        let mut check = LogCheck::new(&self.id, &self.flow, keys, link);
        let result = check_exported(self.events, &self.module, &mut opener, &mut check).await;
        check.finish(result, lacks_key.then(|| SUBJECT_IS_ERASED.into()))
    }
}

fn export_opener(hex_key: Option<&str>, chunks: Vec<Chunk>) -> Result<Opener<'static>> {
    let Some(hex) = hex_key else { return Ok(Opener::detached(None, chunks)) };
    match Key::from_hex(hex) {
        Some(key) => Ok(Opener::detached(Some(key.into()), chunks)),
        None => Err(Error::Invalid("the export's `key` is not 64 hex digits".into())),
    }
}

/// Checks an export's `events`, and checks that its `module` is the module that those events pin.
async fn check_exported(
    events: Vec<Record>,
    module: &[u8],
    opener: &mut Opener<'_>,
    check: &mut LogCheck<'_>,
) -> CheckResult {
    for record in events {
        check.add(record, opener).await?;
    }
    if check.state().is_some_and(|state| state.module != Fingerprint::of(module)) {
        let reason = "or a later event pins another module than the one in the export";
        return Err(AuditError::broken(Sequence(0), reason));
    }
    Ok(())
}

fn check_link_format(link: Option<&str>) -> Result<()> {
    if let Some(link) = link
        && (link.len() != 64 || !link.bytes().all(|byte| byte.is_ascii_hexdigit()))
    {
        return Err(Error::Invalid("a link is 64 hex digits, as `loom audit verify` prints it".into()));
    }
    Ok(())
}
