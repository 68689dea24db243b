//! A tool's folders: which folders may be granted, and syncing what the tool wrote to them.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use loom_engine::{
    attempt::ToolCall,
    capacity::shortage::{DescriptorUser, check_descriptors},
};
use loom_manifest::ToolSpec;

/// Checks that each of a tool's folders exists, and does not overlap the data folder.
pub(crate) fn check_at_deploy(spec: &ToolSpec, data_folder: Option<&Path>) -> Result<(), String> {
    for folder in spec.access.dirs.iter().map(|dir| &dir.host) {
        if !folder.is_dir() {
            return Err(format!("{} is not a folder; create it", folder.display()));
        }
        let real = real_path(folder);
        if data_folder.map(real_path).is_some_and(|data| data.starts_with(&real) || real.starts_with(data)) {
            return Err(format!(
                "{} overlaps the data folder, which holds every journal and all compiled code; grant another folder",
                folder.display()
            ));
        }
    }
    Ok(())
}

/// Checks that a tool's folders are still safe to open.
pub(crate) fn check_before_attempt(spec: &ToolSpec) -> Result<(), String> {
    for folder in spec.access.dirs.iter().map(|dir| &dir.host) {
        // The path was deployed with its symbolic links resolved, and each attempt opens the folder by that path.
        if folder.canonicalize().is_ok_and(|real| real != *folder) {
            return Err(format!("{} now leads elsewhere; check it, and deploy again", folder.display()));
        }
        let mut secret_files = loom_egress::secrets::files().iter().flat_map(|file| file.canonicalize());
        if let Some(file) = secret_files.find(|file| file.starts_with(folder)) {
            return Err(format!("its folder holds the secret file {}; move that file", file.display()));
        }
    }
    Ok(())
}

/// Resolves the symbolic links in as much of `path` as exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    for ancestor in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (ancestor.canonicalize(), path.strip_prefix(ancestor)) {
            return real.join(rest);
        }
    }
    path
}

/// Waits until the host can spare a file descriptor for a file in a tool's folder.
pub(crate) async fn wait_for_descriptor(call: &ToolCall) {
    while let Err(error) = check_descriptors(DescriptorUser::File) {
        call.wait_out_shortage(&error.to_string()).await;
    }
}

/// Flushes a tool's writable folders to disk. Otherwise a power cut could lose the files of a step that the log
/// calls completed. The host does not know which files the tool wrote, so it syncs their whole file system.
pub(crate) async fn sync(call: &ToolCall) -> Result<(), String> {
    wait_for_descriptor(call).await;
    // Other programs' writes to the same file system can make this slow.
    call.stop_timeout();
    let spec = call.spec.clone();
    let sync_all = move || {
        for dir in spec.access.dirs.iter().filter(|dir| dir.writable) {
            sync_file_system(&dir.host)
                .map_err(|error| format!("cannot sync the folder {}: {error}", dir.host.display()))?;
        }
        Ok(())
    };
    tokio::task::spawn_blocking(sync_all).await.expect("a panic aborts the process")
}

fn sync_file_system(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}
