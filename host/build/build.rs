//! Tells cargo to rebuild this crate when an embedded folder changes, which `include_dir` cannot do.

fn main() {
    for folder in ["guest-sdk", "wit"] {
        println!("cargo::rerun-if-changed=../../{folder}");
    }
}
