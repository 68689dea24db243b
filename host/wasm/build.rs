//! Builds `sandbox/` and `agents/` as components, for the crate to embed.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

const TARGET: &str = "wasm32-wasip2";
/// Where Debian's `wasi-libc` puts its headers.
const HEADERS: &str = "/usr/include/wasm32-wasi";
const NEEDS_C: &str = "It needs either clang-19 and wasi-libc (on Debian: `apt-get install clang-19 wasi-libc`), \
    WASI_SDK set to a wasi-sdk folder, or a way to download that";

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for source in ["agents", "guest-sdk/rust", "host/journal/src/syntax", "sandbox", "wit", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    let mut rustc = Command::new(env::var("RUSTC").expect("cargo sets it"));
    let libraries =
        rustc.args(["--print", "target-libdir", "--target", TARGET]).output().expect("cargo has run it");
    if !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir() {
        return println!(
            "cargo::error=Rust's WebAssembly target is missing; add it with `rustup target add {TARGET}`"
        );
    }
    let out = PathBuf::from(env::var("OUT_DIR").expect("cargo sets it"));
    // The stack has room for recursion that is several thousand calls deep.
    let flags = ["-C", "link-arg=-zstack-size=2097152"];
    let is_built = build(&root, "sandbox", &flags, &out.join("small-interpreter.wasm"))
        && build(&root, "full-sandbox", &flags, &out.join("full-interpreter.wasm"));
    if !is_built {
        println!("cargo::error=the JavaScript sandbox did not build. {NEEDS_C}");
    } else if !build(&root, "agents", &[], &out.join("agents.wasm")) {
        println!("cargo::error=the agents' component did not build");
    }
}

/// Builds the package `loom-NAME` with these `flags` for rustc, and copies the component to `output`.
fn build(root: &Path, name: &str, flags: &[&str], output: &Path) -> bool {
    // Beside the profiles' folders, so that all profiles share one build.
    let target = output.ancestors().nth(5).expect("it is inside the target folder").join("embedded");
    let component = target.join(TARGET).join(format!("sandbox/loom_{}.wasm", name.replace('-', "_")));

    let mut cargo = Command::new(env::var("CARGO").expect("cargo sets it"));
    cargo.current_dir(root).args([
        "rustc",
        "--locked",
        "--package",
        &format!("loom-{name}"),
        "--profile",
        "sandbox",
    ]);
    cargo
        .args(["--crate-type", "cdylib", "--target", TARGET, "--target-dir"])
        .arg(&target)
        .arg("--")
        .args(flags);
    // These are meant for the host's build.
    cargo.env_remove("CARGO_ENCODED_RUSTFLAGS").env_remove("RUSTC_WORKSPACE_WRAPPER");
    // QuickJS is C. With no system compiler for it, rquickjs uses `WASI_SDK` or downloads wasi-sdk.
    // rquickjs defines this macro for every WebAssembly target, and QuickJS then dispatches its opcodes more slowly.
    let mut c_flags = "-UEMSCRIPTEN".to_owned();
    let is_installed = |clang: &&str| Command::new(clang).arg("--version").output().is_ok();
    let clang = ["clang-19", "clang"].into_iter().find(is_installed);
    if let Some(clang) = clang.filter(|_| Path::new(HEADERS).exists() && env::var_os("WASI_SDK").is_none()) {
        cargo
            .env("RQUICKJS_SYS_NO_WASI_SDK", "1")
            .env("CC_wasm32_wasip2", clang)
            .env("AR_wasm32_wasip2", "ar");
        c_flags += &format!(" -isystem {HEADERS}");
    }
    cargo.env("CFLAGS_wasm32_wasip2", c_flags);
    cargo.status().is_ok_and(|status| status.success()) && fs::copy(component, output).is_ok()
}
