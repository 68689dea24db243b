//! A test guest with no SDK. The flow `script` runs the list of operations that is its input and
//! returns what it saw; the tool `act` does the one thing that its input names. It also has two projections.

mod flow;
mod projection;
mod tool;

wit_bindgen::generate!({ path: "../../../wit", world: "app" });

use loom::kernel::types::{Failure, FailureKind};
use serde::Deserialize;

struct Guest;

export!(Guest);

/// Ways to go wrong, for either role.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mischief {
    Panic(String),
    Spin,
    Recurse,
    /// Takes this many MiB.
    Hog(usize),
}

impl Mischief {
    fn commit(&self) {
        use std::hint::black_box;
        fn recurse(depth: u64) -> u64 {
            if depth == u64::MAX { 0 } else { recurse(depth + 1).wrapping_mul(recurse(depth + 2)) ^ depth }
        }
        match self {
            Self::Panic(message) => panic!("{message}"),
            Self::Spin => while black_box(true) {},
            Self::Recurse => _ = black_box(recurse(black_box(0))),
            Self::Hog(mib) => {
                (0..*mib).for_each(|_| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20))))
            }
        }
    }
}

fn failure(code: &str, message: &str, kind: FailureKind) -> Failure {
    Failure { code: code.into(), message: message.into(), data: None, kind, retry_after_ms: None }
}

/// A JSON string of exactly this many bytes.
fn filler(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}
