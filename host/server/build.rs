//! Makes cargo rebuild the crate when the inspector's files change. `include_dir` cannot ask for that itself.

fn main() {
    println!("cargo::rerun-if-changed=inspector");
}
