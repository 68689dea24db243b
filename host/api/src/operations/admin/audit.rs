//! Checking that a log has not been altered.

use loom_admin::Audit;
use loom_journal::PublicKey;

use super::exports::Exported;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
};

requests! {
    /// Checks that an execution's log has not been altered since it was written.
    Verify {
        /// The execution's id.
        id: String;
        /// Public keys in hex, separated by commas. Each event must be signed by one of them.
        keys: String,
        /// The `link` that an earlier check returned. One of the events must have this link.
        link: String
    }

    /// Checks that an exported log has not been altered since it was written. Nothing is stored.
    VerifyExport {
        /// The export to check.
        export: Exported;
        /// Public keys in hex, separated by commas. Each event must be signed by one of them.
        keys: String,
        /// The `link` that an earlier check returned. One of the events must have this link.
        link: String
    }
}

impl Operation for Verify {
    type Output = Audit;
    const ROUTE: Route = Route::get("/v1/executions/{id}/audit", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Audit> {
        let row = context.locate(caller, &self.id).await?;
        let _permit = context.read_permit(caller.tenant(), row.tip.0).await;
        let keys = parse_public_keys(self.keys.as_deref())?;
        Ok(loom_admin::audit(&context.engine, &row.id.with_generation(), &keys, self.link.as_deref()).await?)
    }
}

impl Operation for VerifyExport {
    type Output = Audit;
    const ROUTE: Route = Route::post("/v1/audit", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, _: &Context, _: &Caller) -> Result<Audit> {
        let keys = parse_public_keys(self.keys.as_deref())?;
        Ok(loom_admin::Export::from(self.export).audit(&keys, self.link.as_deref()).await?)
    }
}

fn parse_public_keys(text: Option<&str>) -> Result<Vec<PublicKey>> {
    let Some(text) = text else { return Ok(Vec::new()) };
    let keys: Option<Vec<_>> = text.split(',').map(|hex| PublicKey::from_hex(hex.trim())).collect();
    keys.ok_or_else(|| {
        ErrorCode::Invalid.with("a public key must be 64 hex digits, as `loom key public` prints it")
    })
}
