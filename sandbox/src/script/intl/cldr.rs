//! Reads the tables of CLDR data that `sandbox/cldr/pack.js` packs at build time.

use std::io::Read;

use flate2::bufread::DeflateDecoder;
use rquickjs::{Ctx, Object, Result, Value, function::Func};

/// The tables, one after another. Each is JSON, compressed with DEFLATE.
static TABLES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/cldr-tables.bin"));
/// Each table's name, start and end, sorted by name.
static INDEX: &[(&str, usize, usize)] = &include!(concat!(env!("OUT_DIR"), "/cldr-index.rs"));

pub fn register(intl: &Object<'_>) -> Result<()> {
    intl.set("cldrTable", Func::from(table))
}

fn table(ctx: Ctx<'_>, name: String) -> Result<Option<Value<'_>>> {
    let Ok(position) = INDEX.binary_search_by_key(&&*name, |&(name, ..)| name) else { return Ok(None) };
    let (_, start, end) = INDEX[position];
    let mut json = Vec::new();
    DeflateDecoder::new(&TABLES[start..end]).read_to_end(&mut json).expect("`pack.js` compressed it");
    ctx.json_parse(json).map(Some)
}
