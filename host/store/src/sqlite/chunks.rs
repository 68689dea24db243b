//! The chunks of large values. One is stored with the first reference to it, and goes with the
//! last, each in one transaction. So no collector can race a writer.

use loom_journal::{Address, Chunk};
use rusqlite::{Connection, params};

use super::{
    reads::{all, one},
    writes::run,
};
use crate::Result;

pub(super) fn add(db: &Connection, execution: i64, chunks: &[Chunk]) -> Result<()> {
    for Chunk { address, bytes } in chunks {
        run(db, "INSERT OR IGNORE INTO chunks VALUES (NULL, ?1, ?2)", params![address, bytes])?;
        run(
            db,
            "INSERT OR IGNORE INTO chunk_uses SELECT ?1, key FROM chunks WHERE address = ?2",
            params![execution, address],
        )?;
    }
    Ok(())
}

pub(super) fn read(db: &Connection, addresses: &[Address]) -> Result<Vec<Option<Vec<u8>>>> {
    addresses
        .iter()
        .map(|it| one(db, "SELECT bytes FROM chunks WHERE address = ?1", [it], |row| row.get(0)))
        .collect()
}

pub(super) fn release(db: &Connection, execution: i64) -> Result<()> {
    let sql = "DELETE FROM chunk_uses WHERE execution = ?1 RETURNING chunk";
    for chunk in all(db, sql, [execution], |row| row.get::<_, i64>(0))? {
        run(
            db,
            "DELETE FROM chunks WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM chunk_uses WHERE chunk = ?1)",
            [chunk],
        )?;
    }
    Ok(())
}
