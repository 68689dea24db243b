//! Writes the input of the guest's `load` function: some files, and a plan that says what to do with them.
//!
//! The input is the length of a JSON header in four little-endian bytes, then that header, and then each file as
//! a zlib stream. The guest keeps the input as it is, and decompresses a file when the program opens it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::program::{DeferredImport, ModuleImport};

/// Where the guest sees the project. The SDK's `_sources.py` has the same paths.
pub(super) const PROJECT: &str = "/1/";
/// Where the guest sees the packages.
pub(super) const PACKAGES: &str = "/2/";

const COMPRESSION_LEVEL: u8 = 3;

/// What the guest does once it has the files. The fields are in the order of its steps.
#[derive(Default, Serialize)]
pub(super) struct Plan<'a> {
    /// The paths of the files that can be listed but not opened.
    pub(super) withheld: Vec<String>,
    /// The error to raise for each native module that is missing.
    pub(super) unavailable: BTreeMap<String, String>,
    /// The paths of the sources to compile to bytecode.
    pub(super) compile: Vec<String>,
    pub(super) leading: &'a [ModuleImport],
    /// The module whose top level declares the flows and tools.
    pub(super) program: Option<&'a str>,
    pub(super) deferred: &'a [DeferredImport],
}

#[derive(Serialize)]
struct Entry {
    path: String,
    length: usize,
    compressed_length: usize,
}

#[derive(Serialize)]
struct Header<'a> {
    files: Vec<Entry>,
    #[serde(flatten)]
    plan: &'a Plan<'a>,
}

#[derive(Default)]
pub(super) struct Archive {
    entries: Vec<Entry>,
    streams: Vec<u8>,
}

impl Archive {
    pub(super) fn add(&mut self, path: String, contents: &[u8]) {
        let stream = miniz_oxide::deflate::compress_to_vec_zlib(contents, COMPRESSION_LEVEL);
        self.entries.push(Entry { path, length: contents.len(), compressed_length: stream.len() });
        self.streams.extend_from_slice(&stream);
    }

    pub(super) fn finish(self, plan: &Plan) -> Vec<u8> {
        let header = serde_json::to_vec(&Header { files: self.entries, plan }).expect("the keys are strings");
        let length = u32::try_from(header.len()).expect("a header lists only paths");
        [&length.to_le_bytes()[..], &header, &self.streams].concat()
    }
}
