//! Packs the CLDR data for `Intl`, if that feature is on. `cldr/pack.js` does the work.

use std::{env, fs, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=cldr");
    if env::var_os("CARGO_FEATURE_INTL").is_none() {
        return;
    }
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("cldr");
    let out = env::var("OUT_DIR").expect("cargo sets it");
    // The crate runs only as WebAssembly. A build of the whole workspace for the host needs no data.
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture != "wasm32") {
        fs::write(format!("{out}/cldr-tables.bin"), "").expect("`OUT_DIR` is writable");
        fs::write(format!("{out}/cldr-index.rs"), "[]").expect("`OUT_DIR` is writable");
        return;
    }
    // The packages take 300 MB, so they stay out of the project's `node_modules` and are deleted after use.
    let scratch = Path::new(&out).join("cldr");
    fs::create_dir_all(&scratch).expect("`OUT_DIR` is writable");
    for file in ["package.json", "package-lock.json"] {
        fs::copy(sources.join(file), scratch.join(file)).expect("`OUT_DIR` is writable");
    }
    let succeeds =
        |command: &mut Command| command.current_dir(&scratch).status().is_ok_and(|status| status.success());
    let is_packed = succeeds(Command::new("npm").args(["ci", "--prefer-offline", "--no-audit", "--no-fund"]))
        && succeeds(Command::new("node").arg(sources.join("pack.js")).arg(&out));
    fs::remove_dir_all(&scratch).expect("`OUT_DIR` is writable");
    if !is_packed {
        println!("cargo::error=the data for Intl was not packed. That needs Node 20 or later, and npm");
    }
}
