//! The chunks of large values.
//!
//! The transaction that adds the first reference to a chunk also stores the chunk. The transaction that
//! removes the last reference also deletes it. So there is no garbage collector that could race a writer.

use loom_journal::{Chunk, ChunkAddress};

use super::{
    db::Db,
    locks::Lock,
    values::{Bind, params},
};
use crate::traits::Result;

/// A read asks for exactly this many chunks in each query. That takes few round trips and only one
/// prepared statement.
const CHUNKS_PER_QUERY: usize = 16;

/// Returns the lock that adding `chunks` needs, or `None` if there are no chunks.
pub(super) fn lock_for(chunks: &[Chunk]) -> Option<Lock> {
    if chunks.is_empty() { None } else { Some(Lock::table("chunks")) }
}

/// Stores chunks, and records that `execution` uses them.
pub(super) fn add(db: &dyn Db, execution: i64, chunks: &[Chunk]) -> Result<()> {
    // The writer has the correct bytes, so the statement also repairs a stored chunk that is damaged.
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

pub(crate) fn read(db: &dyn Db, addresses: &[ChunkAddress]) -> Result<Vec<Option<Vec<u8>>>> {
    let placeholders = Vec::from_iter((1..=CHUNKS_PER_QUERY).map(|number| format!("?{number}"))).join(", ");
    let sql = format!("SELECT address, bytes FROM chunks WHERE address IN ({placeholders})");
    let mut chunks = Vec::with_capacity(addresses.len());
    for group in addresses.chunks(CHUNKS_PER_QUERY) {
        // A short group repeats its addresses to fill the placeholders.
        let params = Vec::from_iter(group.iter().cycle().take(CHUNKS_PER_QUERY).map(Bind::bind));
        let rows: Vec<(Vec<u8>, Vec<u8>)> = db.all(&sql, &params, |row| Ok((row.get(0)?, row.get(1)?)))?;
        for wanted in group {
            let row = rows.iter().find(|(address, _)| address == wanted);
            chunks.push(row.map(|(_, bytes)| bytes.clone()));
        }
    }
    Ok(chunks)
}

/// Removes the references of `execution`, and deletes the chunks that no other execution uses.
pub(super) fn release(db: &dyn Db, execution: i64) -> Result<()> {
    let sql = "DELETE FROM chunks WHERE key IN (SELECT chunk FROM chunk_uses WHERE execution = ?1)
        AND NOT EXISTS (SELECT 1 FROM chunk_uses WHERE chunk = key AND execution <> ?1)";
    db.run(sql, params![execution])?;
    db.run("DELETE FROM chunk_uses WHERE execution = ?1", params![execution])
}
