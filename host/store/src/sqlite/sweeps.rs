//! Finding what is due.

use loom_journal::{ExecutionId, Millis};
use rusqlite::{Connection, ToSql, named_params};

use super::reads::{all, one};
use crate::*;

pub(super) fn due(
    db: &Connection,
    alive: &[i64],
    node: NodeId,
    root: Option<&ExecutionId>,
    now: Millis,
    room: &Room,
) -> Result<Due> {
    let only = root.map(|id| id.tenant().unwrap_or_default().to_owned());
    let (root, alive) = (root.map(|id| &id.0), format!("{alive:?}"));
    let ids = |condition: &str, params: &[(&str, &dyn ToSql)]| {
        let sql = format!("SELECT id FROM executions {condition}");
        all(db, &sql, params, |row| row.get(0).map(ExecutionId))
    };
    let family = if root.is_some() { "root = :root" } else { ":root IS NULL" };
    let wake_from = |from: Millis| {
        let sql =
            format!("SELECT wake_at FROM executions WHERE wake_at >= :from AND {family} ORDER BY wake_at");
        one(db, &sql, named_params! { ":from": from, ":root": root }, |row| row.get(0))
    };
    let earliest: Option<Millis> = wake_from(READY)?;

    // Tenant by tenant, so that one's backlog hides no other's work.
    let next = "SELECT tenant FROM executions INDEXED BY executions_due_by_tenant
        WHERE wake_at IS NOT NULL AND tenant > ?1 ORDER BY tenant";
    let index = if root.is_some() { "root" } else { "tenant" };
    let unowned = format!(
        "INDEXED BY executions_due_by_{index} WHERE tenant = :tenant AND wake_at <= :now AND {family}
         AND coalesce(owner, 0) NOT IN (SELECT value FROM json_each(:alive)) ORDER BY wake_at LIMIT :limit"
    );
    let (mut claimable, mut tenant) =
        (Vec::new(), earliest.filter(|time| *time <= now).map(|_| only.unwrap_or_default()));
    while let Some(name) = tenant {
        let params = named_params! { ":tenant": name, ":now": now, ":root": root, ":alive": alive, ":limit": room.of(&name) };
        claimable.extend(ids(&unowned, params)?);
        tenant = if root.is_some() { None } else { one(db, next, [name], |row| row.get(0))? };
    }
    let mailed = "INDEXED BY executions_due WHERE wake_at = 0 AND owner = :node AND mail > mail_seen";
    Ok(Due {
        claimable,
        mailed: ids(mailed, named_params! { ":node": node.0 })?,
        earliest,
        upcoming: wake_from(now + 1)?,
    })
}
