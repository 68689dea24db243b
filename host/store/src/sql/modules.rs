//! Modules, which are stored as compressed pieces.
//!
//! The content decides where a module is split. So all the modules that embed one interpreter share its pieces, and
//! a new version of a module stores little more than what has changed.

use std::{collections::HashSet, ops::Range, sync::Arc};

use fastcdc::v2020::FastCDC;
use loom_journal::{Fingerprint, Millis};

use super::{db::Db, values::params};
use crate::traits::{ModuleSweep, Result};

/// A module's `kept_at` is updated only if it is more than this many milliseconds old. So a command
/// that changes nothing seldom writes.
const KEPT_AT_PRECISION: i64 = 60_000;

const AVERAGE_PIECE_BYTES: u32 = 32 << 10;
const MAX_PIECE_BYTES: u32 = 4 * AVERAGE_PIECE_BYTES;

type Address = [u8; blake3::OUT_LEN];

/// A module's bytes, and where they are split.
pub(crate) struct SplitModule {
    bytes: Arc<[u8]>,
    pieces: Vec<(Address, Range<usize>)>,
}

impl SplitModule {
    pub(crate) fn new(bytes: Arc<[u8]>) -> Self {
        let cuts = FastCDC::new(&bytes, AVERAGE_PIECE_BYTES / 4, AVERAGE_PIECE_BYTES, MAX_PIECE_BYTES);
        let ranges = cuts.map(|cut| cut.offset..cut.offset + cut.length);
        let pieces = ranges.map(|range| (blake3::hash(&bytes[range.clone()]).into(), range)).collect();
        Self { bytes, pieces }
    }

    /// Compresses the pieces that the store lacks, or has in a damaged form. This is slow, so it runs in a read.
    pub(crate) fn missing_pieces(&self, db: &dyn Db) -> Result<Vec<(Address, Vec<u8>)>> {
        let mut missing = Vec::new();
        for (address, range) in &self.pieces {
            let content = &self.bytes[range.clone()];
            if read_piece(db, address)?.as_deref() != Some(content) {
                missing.push((*address, compress(content)));
            }
        }
        Ok(missing)
    }
}

fn compress(content: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(content, 1).expect("compressing in memory cannot fail")
}

/// Returns `None` if the piece is missing or cannot be decompressed.
fn read_piece(db: &dyn Db, address: &Address) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT bytes FROM pieces WHERE address = ?1";
    let stored = db.all_undamaged(sql, params![address], |row| row.get::<Vec<u8>>(0))?.pop();
    Ok(stored.and_then(|bytes| zstd::bulk::decompress(&bytes, MAX_PIECE_BYTES as usize).ok()))
}

/// The caller checks the bytes against the fingerprint, so this does not.
pub(crate) fn get(db: &dyn Db, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT bytes, is_split FROM modules WHERE fingerprint = ?1";
    let addresses =
        match db.first(sql, params![fingerprint], |row| Ok((row.get::<Vec<u8>>(0)?, row.get(1)?)))? {
            Some((addresses, true)) => addresses,
            whole => return Ok(whole.map(|(bytes, _)| bytes)),
        };
    let mut bytes = Vec::new();
    for address in addresses.as_chunks().0 {
        let Some(piece) = read_piece(db, address)? else { return Ok(None) };
        bytes.extend(piece);
    }
    Ok(Some(bytes))
}

/// Stores `module`. `missing` is what [`SplitModule::missing_pieces`] has returned.
pub(crate) fn put(
    db: &dyn Db,
    fingerprint: &Fingerprint,
    module: &SplitModule,
    missing: &[(Address, Vec<u8>)],
    now: Millis,
) -> Result<()> {
    let insert = "INSERT INTO pieces VALUES (?1, ?2) ON CONFLICT (address) DO UPDATE SET bytes = ?2";
    for (address, bytes) in missing {
        db.run(insert, params![address, bytes])?;
    }
    let addresses = Vec::from_iter(module.pieces.iter().flat_map(|(address, _)| *address));
    let sql = "SELECT kept_at FROM modules WHERE fingerprint = ?1 AND bytes = ?2 AND is_split = 1";
    match db.first(sql, params![fingerprint, addresses], |row| row.get::<i64>(0))? {
        Some(kept_at) if kept_at.saturating_add(KEPT_AT_PRECISION) >= now as i64 => return Ok(()),
        Some(_) => {}
        None => {
            // A sweep may have removed a piece since the read, as no module held it.
            for (address, range) in &module.pieces {
                if !db.exists("SELECT 1 FROM pieces WHERE address = ?1", params![address])? {
                    db.run(insert, params![address, compress(&module.bytes[range.clone()])])?;
                }
            }
        }
    }
    let sql = "INSERT INTO modules VALUES (?1, ?2, ?3, 1)
        ON CONFLICT (fingerprint) DO UPDATE SET kept_at = ?2, bytes = ?3, is_split = 1";
    db.run(sql, params![fingerprint, now, addresses])
}

pub(crate) fn sweep(db: &dyn Db, sweep: &ModuleSweep) -> Result<Vec<Fingerprint>> {
    let sql = "SELECT fingerprint FROM modules WHERE kept_at < ?1
        AND (SELECT 1 FROM executions WHERE module = fingerprint LIMIT 1) IS NULL
        AND NOT EXISTS (SELECT 1 FROM deployments WHERE version > ?2)";
    let mut unused: Vec<Fingerprint> =
        db.all_undamaged(sql, params![sweep.kept_before, sweep.deployment], |row| row.get(0))?;
    unused.retain(|module| !sweep.deployed.contains(module));
    if !sweep.dry_run && !unused.is_empty() {
        for module in &unused {
            db.run("DELETE FROM modules WHERE fingerprint = ?1", params![module])?;
        }
        delete_unused_pieces(db)?;
    }
    Ok(unused)
}

fn delete_unused_pieces(db: &dyn Db) -> Result<()> {
    let mut used = HashSet::<Address>::new();
    db.all_undamaged("SELECT bytes FROM modules WHERE is_split = 1", &[], |row| {
        used.extend(row.get::<Vec<u8>>(0)?.as_chunks().0);
        Ok(())
    })?;
    for address in db.all_undamaged("SELECT address FROM pieces", &[], |row| row.get::<Vec<u8>>(0))? {
        if !used.contains(&address[..]) {
            db.run("DELETE FROM pieces WHERE address = ?1", params![address])?;
        }
    }
    Ok(())
}
