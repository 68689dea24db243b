//! Identifies a manifest by its location. Loom uses the location to tell apart projects that have no `name`.

use std::{os::unix::ffi::OsStrExt, path::Path, process::Command};

use loom_journal::Digest;
use loom_manifest::Source;

pub(super) fn source_of(manifest: &Path) -> Result<Source, String> {
    let path =
        manifest.canonicalize().map_err(|error| format!("cannot read {}: {error}", manifest.display()))?;
    let folder = path.parent().unwrap_or(&path);
    let folder_name = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    // Two build machines may check out unrelated projects at the same path.
    let hostname = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
    Ok(Source {
        folder: repository_name(folder).unwrap_or_else(folder_name),
        file: Digest::of(&[&hostname, path.as_os_str().as_bytes()]),
    })
}

/// If `folder` is a Git checkout, returns the name of its repository. Unlike the folder's own name, that
/// name is the same in every checkout.
fn repository_name(folder: &Path) -> Option<String> {
    if !folder.join(".git").exists() {
        return None;
    }
    let output =
        Command::new("git").args(["config", "remote.origin.url"]).current_dir(folder).output().ok()?;
    let url = String::from_utf8(output.stdout).ok()?;
    let path = url.trim_end().trim_end_matches(['/', '.']).trim_end_matches(".git").trim_end_matches('/');
    path.rsplit(['/', ':']).next().filter(|name| !name.is_empty()).map(String::from)
}
