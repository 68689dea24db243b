use loom_admin::Audit;
use loom_journal::PublicKey;

use super::exports::Exported;
use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, get, post, requests},
};

requests! {
    /// Checks that a log is as it was written.
    Verify {
        /// The execution.
        id: String;
        /// Public keys in hex, with commas between. Each event must be signed by one.
        keys: String,
        /// The link that an earlier check gave. Some event must have it.
        link: String
    }

    /// Checks an export in the same way, and stores nothing.
    VerifyExport {
        /// The export.
        export: Exported;
        /// Public keys in hex, with commas between.
        keys: String,
        /// The link that an earlier check gave.
        link: String
    }
}

fn public_keys(text: Option<String>) -> Result<Vec<PublicKey>> {
    let read = |hex: &str| PublicKey::from_hex(hex.trim());
    let keys = text.map_or(Some(Vec::new()), |text| text.split(',').map(read).collect());
    keys.ok_or_else(|| {
        ErrorCode::Invalid.with("a public key is 64 hex digits, as `loom key public` prints it")
    })
}

impl Operation for Verify {
    type Output = Audit;
    const ROUTE: Route = get("/v1/executions/{id}/audit", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Audit> {
        let row = api.locate(caller, &self.id).await?;
        let _turn = api.turn_to_read(caller.grant.tenant.as_deref(), row.tip.0).await;
        Ok(loom_admin::audit(&api.engine, &row.id.exactly(), &public_keys(self.keys)?, self.link.as_deref())
            .await?)
    }
}

impl Operation for VerifyExport {
    type Output = Audit;
    const ROUTE: Route = post("/v1/audit", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, _: &Api, _: &Caller) -> Result<Audit> {
        Ok(loom_admin::Export::from(self.export)
            .audit(&public_keys(self.keys)?, self.link.as_deref())
            .await?)
    }
}
