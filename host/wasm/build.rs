//! Builds `sandbox/` as a component, for the crate to embed.

use std::{env, path::Path, process::Command};

const TARGET: &str = "wasm32-wasip2";
/// Where Debian's `wasi-libc` puts its headers.
const HEADERS: &str = "/usr/include/wasm32-wasi";

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for source in ["sandbox", "wit", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    // Beside the profiles' folders, so that checking, testing and releasing share one build.
    let out = env::var("OUT_DIR").expect("cargo sets it");
    let target = Path::new(&out).ancestors().nth(4).expect("it is inside the target folder").join("embedded");

    let mut cargo = Command::new(env::var("CARGO").expect("cargo sets it"));
    cargo.current_dir(&root).args(["rustc", "--locked", "--package", "loom-sandbox", "--profile", "sandbox"]);
    cargo.args(["--target", TARGET, "--target-dir"]).arg(&target);
    // Room for a small script to run in, as growing a memory costs as much as running one.
    cargo.args(["--", "-C", "link-arg=--initial-memory=2097152"]);
    // These are meant for the host's build.
    cargo.env_remove("CARGO_ENCODED_RUSTFLAGS").env_remove("RUSTC_WORKSPACE_WRAPPER");
    // QuickJS is C. With no system compiler for it, rquickjs uses `WASI_SDK` or downloads wasi-sdk.
    let is_installed = |clang: &&str| Command::new(clang).arg("--version").output().is_ok();
    let clang = ["clang-19", "clang"].into_iter().find(is_installed);
    if let Some(clang) = clang.filter(|_| Path::new(HEADERS).exists() && env::var_os("WASI_SDK").is_none()) {
        cargo
            .env("RQUICKJS_SYS_NO_WASI_SDK", "1")
            .env("CC_wasm32_wasip2", clang)
            .env("AR_wasm32_wasip2", "ar");
        cargo.env("CFLAGS_wasm32_wasip2", format!("-isystem {HEADERS}"));
    }
    assert!(
        cargo.status().is_ok_and(|status| status.success()),
        "the sandbox did not build. It needs `rustup target add {TARGET}`, and either clang-19 and wasi-libc \
         (Debian), WASI_SDK set to a wasi-sdk folder, or a way to download that; scripts/setup sees to these"
    );
    println!(
        "cargo::rustc-env=LOOM_SANDBOX={}",
        target.join(TARGET).join("sandbox/loom_sandbox.wasm").display()
    );
}
