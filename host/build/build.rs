//! Compiles the JavaScript SDK, for the crate to embed.

use std::{env, path::Path, process::Command};

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    // `include_dir` cannot tell cargo about the folders that it embeds.
    for source in ["guest-sdk", "wit", "package-lock.json"] {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    let output = format!("{}/js-sdk.json", env::var("OUT_DIR").expect("cargo sets it"));
    let succeeds = |program: &str, arguments: &[&str]| {
        Command::new(program).args(arguments).current_dir(&root).status().is_ok_and(|status| status.success())
    };
    let has_packages = succeeds("npm", &["ls", "--omit=dev"])
        || succeeds("npm", &["ci", "--omit=dev", "--no-audit", "--no-fund"]);
    if !has_packages || !succeeds("node", &["guest-sdk/js/compile.js", &output]) {
        println!("cargo::error=the JavaScript SDK did not compile. It needs Node 20 or later, and npm");
    }
}
