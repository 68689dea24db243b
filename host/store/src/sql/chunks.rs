//! The chunks of large values. One is stored with the first reference to it, and goes with the
//! last, each in one transaction. So no collector can race a writer.

use loom_journal::{Address, Chunk};

use super::{Db, params};
use crate::Result;

pub(super) fn add(db: &dyn Db, execution: i64, chunks: &[Chunk]) -> Result<()> {
    // A writer has good bytes in hand, so it mends a chunk that has been damaged.
    let insert = "INSERT INTO chunks VALUES (coalesce(/*pg nextval('row_keys'), */ NULL, NULL), ?1, ?2)
        ON CONFLICT (address) DO UPDATE SET bytes = ?2 WHERE chunks.bytes <> ?2";
    for Chunk { address, bytes } in chunks {
        db.run(insert, params![address, bytes])?;
        db.run(
            "INSERT INTO chunk_uses SELECT ?1, key FROM chunks WHERE address = ?2 ON CONFLICT DO NOTHING",
            params![execution, address],
        )?;
    }
    Ok(())
}

pub(super) fn read(db: &dyn Db, addresses: &[Address]) -> Result<Vec<Option<Vec<u8>>>> {
    // In groups of one size, which costs few round trips and one prepared statement.
    const GROUP: usize = 16;
    let places = Vec::from_iter((1..=GROUP).map(|no| format!("?{no}"))).join(", ");
    let (sql, mut all) =
        (format!("SELECT address, bytes FROM chunks WHERE address IN ({places})"), Vec::new());
    for group in addresses.chunks(GROUP) {
        let params = Vec::from_iter(group.iter().cycle().take(GROUP).map(super::Bind::bind));
        let found: Vec<(Vec<u8>, Vec<u8>)> = db.all(&sql, &params, |row| Ok((row.get(0)?, row.get(1)?)))?;
        all.extend(
            group.iter().map(|address| found.iter().find(|it| it.0 == address).map(|it| it.1.clone())),
        );
    }
    Ok(all)
}

pub(super) fn release(db: &dyn Db, execution: i64) -> Result<()> {
    let sql = "DELETE FROM chunks WHERE key IN (SELECT chunk FROM chunk_uses WHERE execution = ?1)
        AND NOT EXISTS (SELECT 1 FROM chunk_uses WHERE chunk = key AND execution <> ?1)";
    db.run(sql, params![execution])?;
    db.run("DELETE FROM chunk_uses WHERE execution = ?1", params![execution])
}
