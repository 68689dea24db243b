//! Budget accounts, which record what each budget has spent.

use loom_journal::Usage;

use super::{db::Db, values::params};
use crate::traits::Result;

pub(crate) fn spent(db: &dyn Db, account: &str) -> Result<Usage> {
    let sql = "SELECT ms, bytes, tokens, cost FROM accounts WHERE name = ?1";
    let amounts =
        db.first(sql, params![account], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?;
    Ok(Usage::from_amounts(amounts.unwrap_or_default()))
}

pub(super) fn spend(db: &dyn Db, account: &str, usage: Usage) -> Result<()> {
    let mut total = spent(db, account)?;
    total += usage;
    let [ms, bytes, tokens, cost] = total.amounts();
    let sql = "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT (name) DO UPDATE SET ms = ?2, bytes = ?3, tokens = ?4, cost = ?5";
    db.run(sql, params![account, ms, bytes, tokens, cost])
}
