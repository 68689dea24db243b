//! The commands about subjects, audits and keys.

use loom_api::operations as ops;
use loom_engine::storage::Keyring;
use loom_journal::{Json, Key as Secret, Signer};

use super::Loom;
use crate::{
    Exit, Halt,
    args::{Audit, Key, Protection, Subject, Who},
    input, terminal,
};

/// The keys in a variable, or in the file that it names with `_FILE`.
fn keys(variable: &str) -> Result<Vec<Secret>, String> {
    let text = match (std::env::var(variable), std::env::var_os(format!("{variable}_FILE"))) {
        (Ok(_), Some(_)) => return Err(format!("{variable} and {variable}_FILE are both set; unset one")),
        (_, Some(path)) => input::text(path.as_ref()).map_err(|why| format!("{variable}_FILE: {why}"))?,
        (Err(std::env::VarError::NotPresent), None) => return Ok(Vec::new()),
        (text, None) => text.unwrap_or_default(),
    };
    let keys: Option<Vec<_>> = text.replace(',', " ").split_whitespace().map(Secret::from_hex).collect();
    // An empty one is more likely a slip than a wish to go without.
    keys.filter(|keys| !keys.is_empty())
        .ok_or(format!("{variable} does not hold keys of 64 hex digits; `loom key new` makes one"))
}

pub(super) fn keyring() -> Result<Keyring, String> {
    let signer = keys("LOOM_SIGNING_KEY")?.first().map(|seed| Signer::new(seed).into());
    Ok(Keyring { masters: keys("LOOM_MASTER_KEY")?, signer })
}

impl Loom<'_> {
    pub(super) async fn protect(&self, command: Protection) -> Result<Exit, Halt> {
        let (client, printer) = (&self.client, &self.printer);
        match command {
            Protection::Subject(Subject::Export(Who { subject, tenant })) => {
                let mut export = ops::ExportSubject { subject, tenant, cursor: None };
                loop {
                    let ops::SubjectData { executions, state, memory, next } =
                        client.call(export.clone()).await?;
                    let state = (!state.is_empty())
                        .then(|| Json::of(&std::collections::BTreeMap::from([("state", state)])));
                    let memory = (!memory.is_empty())
                        .then(|| Json::of(&std::collections::BTreeMap::from([("memory", memory)])));
                    executions
                        .iter()
                        .map(Json::of)
                        .chain(state)
                        .chain(memory)
                        .try_for_each(|line| terminal::print_json(&line.minified()))?;
                    let Some(next) = next else { break };
                    export.cursor = Some(next);
                }
            }
            Protection::Subject(Subject::Status(Who { subject, tenant })) => {
                let erasure = client.call(ops::SubjectStatus { subject, tenant }).await?;
                printer.erasure(&erasure)?;
                return Ok(if erasure.asked && !erasure.erased { Exit::Parked } else { Exit::Done });
            }
            Protection::Subject(Subject::Erase { who: Who { subject, tenant }, cancel, force }) => {
                let erasure = client.call(ops::EraseSubject { subject, tenant, cancel, force }).await?;
                printer.erasure(&erasure)?;
                return Ok(if erasure.erased { Exit::Done } else { Exit::Parked });
            }
            Protection::Audit(Audit::Verify { id, file, key, link }) => {
                let keys = (!key.is_empty()).then(|| key.join(","));
                let audit = match file {
                    Some(file) => {
                        client.call(ops::VerifyExport { export: input::export(&file)?, keys, link }).await?
                    }
                    None => client.call(ops::Verify { id: id.unwrap_or_default(), keys, link }).await?,
                };
                printer.audit(&audit)?;
                return Ok(if audit.ok { Exit::Done } else { Exit::Failed });
            }
            Protection::Key(Key::New) => terminal::print(&Secret::generate().to_hex())?,
            Protection::Key(Key::Public) => {
                let key = client.call(ops::SigningKey {}).await?;
                terminal::print(&terminal::line(
                    &key.ok_or("nothing is signed, as LOOM_SIGNING_KEY is not set".to_owned())?,
                ))?;
            }
            Protection::Key(Key::Abandon) => printer.abandoned(client.call(ops::AbandonKeys {}).await?)?,
            Protection::Key(Key::Rewrap) => printer.rewrapped(client.call(ops::Rewrap {}).await?)?,
        }
        Ok(Exit::Done)
    }
}
