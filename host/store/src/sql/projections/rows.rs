//! Stores and deletes a projection's rows, and keeps its totals in step with them.

use super::{FIELD_COUNT, FIELDS, pack, read_values, totals::KeptTotals};
use crate::{
    sql::{
        db::Db,
        values::{Bind, Param, params},
    },
    traits::{Folded, IndexValue, Result, RowUpdate},
};

/// See [`Projections::save_folded`](crate::Projections::save_folded).
pub(crate) fn save(db: &dyn Db, folded: &Folded) -> Result<bool> {
    let id = folded.projection.0;
    let sql = "SELECT totals FROM projections WHERE id = ?1 AND revision = ?2 AND signature IS NOT NULL";
    let Some(totals) = db.first(sql, params![id, folded.revision], |row| row.get::<String>(0))? else {
        return Ok(false);
    };
    let mut totals = KeptTotals::parse(&totals)?;
    for update in &folded.rows {
        if let Some(old_values) = &update.old_values {
            totals.add(old_values, -1);
        }
        totals.add(&update.row.values, 1);
        put(db, id, update)?;
    }
    for (chain, mark) in &folded.finished {
        let sql = "DELETE FROM projection_marks WHERE projection = ?1 AND chain = ?2 AND position <= ?3";
        db.run(sql, params![id, chain.0, pack(*mark)])?;
    }
    let fault_chain = folded.fault.as_ref().map(|(chain, _)| chain.0);
    let fault = folded.fault.as_ref().map(|(_, why)| why);
    let sql = "UPDATE projections SET revision = revision + 1, fault_chain = ?2, fault = ?3 WHERE id = ?1";
    db.run(sql, params![id, fault_chain, fault])?;
    put_totals(db, id, &totals)?;
    Ok(true)
}

fn put(db: &dyn Db, id: i64, update: &RowUpdate) -> Result<()> {
    let RowUpdate { chain, tenant, flow, old_values, row } = update;
    let key = (chain.0 << 32) + row.run as i64;
    let next = pack(row.next);
    if old_values.as_ref() == Some(&row.values) {
        // This leaves the indexes alone.
        let sql = "UPDATE projection_rows SET next = ?3, state = ?4 WHERE projection = ?1 AND key = ?2";
        return db.run(sql, params![id, key, next, row.state]);
    }
    let tenant = tenant.as_deref().unwrap_or_default();
    let mut params = vec![id.bind(), key.bind(), tenant.bind(), flow.bind(), next.bind()];
    params.extend((0..FIELD_COUNT).map(|field| Param::Blob(row.values.get(field).map(|value| &value.0[..]))));
    params.push(row.state.bind());
    if old_values.is_some() {
        db.run("DELETE FROM projection_rows WHERE projection = ?1 AND key = ?2", params![id, key])?;
    }
    let sql =
        "INSERT INTO projection_rows VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)";
    db.run_batched(sql, &params)
}

fn put_totals(db: &dyn Db, id: i64, totals: &KeptTotals) -> Result<()> {
    let sql = "UPDATE projections SET row_count = ?2, totals = ?3 WHERE id = ?1";
    db.run(sql, params![id, totals.all.count, totals.to_json()])
}

/// Deletes what any projection holds of the chains that have these `keys`. The caller must hold the lock on the whole
/// store.
pub(crate) fn delete_chains(db: &dyn Db, keys: &[i64]) -> Result<()> {
    let sql = "SELECT id, totals FROM projections WHERE revision >= 0";
    for (id, totals) in db.all(sql, &[], |row| Ok((row.get::<i64>(0)?, row.text_or_empty(1)?)))? {
        let mut deleted = Vec::new();
        for chain in keys {
            deleted.extend(delete_chain(db, id, *chain)?);
        }
        // A dropped projection has no totals, and damaged ones must not hold up an erasure.
        if !deleted.is_empty()
            && let Ok(mut totals) = KeptTotals::parse(&totals.unwrap_or_default())
        {
            deleted.iter().for_each(|values| totals.add(values, -1));
            put_totals(db, id, &totals)?;
        }
    }
    Ok(())
}

/// Returns the indexed values of each row that it has deleted.
fn delete_chain(db: &dyn Db, id: i64, chain: i64) -> Result<Vec<Vec<IndexValue>>> {
    let sql = "DELETE FROM projection_marks WHERE projection = ?1 AND chain = ?2";
    if db.run_and_count(sql, params![id, chain])? > 0 {
        // A node may be folding the chain now, and must not store the result.
        db.run("UPDATE projections SET revision = revision + 1 WHERE id = ?1", params![id])?;
        let sql =
            "UPDATE projections SET fault_chain = NULL, fault = NULL WHERE id = ?1 AND fault_chain = ?2";
        db.run(sql, params![id, chain])?;
    }
    let sql = format!(
        "DELETE FROM projection_rows WHERE projection = ?1 AND key >= (?2 << 32) AND key < ((?2 + 1) << 32)
        RETURNING {FIELDS}"
    );
    db.all(&sql, params![id, chain], |row| read_values(row, 0))
}
