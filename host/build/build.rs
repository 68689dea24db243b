//! Tells cargo of the folders that the crate embeds, as `include_dir` cannot.

fn main() {
    for folder in ["guest-sdk", "wit"] {
        println!("cargo::rerun-if-changed=../../{folder}");
    }
}
