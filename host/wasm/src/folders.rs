//! Which folders a tool may be granted, how it opens a file in one, and syncing what it wrote.

use std::path::{Path, PathBuf};

use loom_engine::{
    attempt::ToolCall,
    capacity::shortage::{DescriptorUser, check_descriptors},
};
use loom_manifest::ToolSpec;
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::{
    filesystem::WasiFilesystemView,
    p2::bindings::filesystem::types::{Descriptor, DescriptorFlags, HostDescriptor, OpenFlags, PathFlags},
};

use crate::instance::Instance;

/// Makes `open-at` wait while the host is short of descriptors. A tool would take that error for its own.
pub(crate) fn add_to_linker(linker: &mut Linker<Instance>) -> Result<()> {
    type Arguments = (Resource<Descriptor>, PathFlags, String, OpenFlags, DescriptorFlags);
    // The version must be the one that wasmtime-wasi defines.
    let mut types = linker.instance("wasi:filesystem/types@0.2.12")?;
    types.func_wrap_async("[method]descriptor.open-at", |mut store, arguments: Arguments| {
        Box::new(async move {
            let instance = store.data_mut();
            let call = instance.attempt()?.call.clone();
            wait_for_descriptor(&call).await;
            let (folder, path_flags, path, open_flags, flags) = arguments;
            match instance.filesystem().open_at(folder, path_flags, path, open_flags, flags).await {
                Ok(file) => Ok((Ok(file),)),
                Err(error) => Ok((Err(error.downcast()?),)),
            }
        })
    })
}

async fn wait_for_descriptor(call: &ToolCall) {
    while let Err(error) = check_descriptors(DescriptorUser::File) {
        call.wait_out_shortage(&error.to_string()).await;
    }
}

/// It must exist, and lie apart from the data folder `data`.
pub(crate) fn check(folder: &Path, data: Option<&Path>) -> Result<(), String> {
    let (shown, real) = (folder.display(), real_path(folder));
    if !folder.is_dir() {
        Err(format!("{shown} is not a folder; create it"))
    } else if data.map(real_path).is_some_and(|data| data.starts_with(&real) || real.starts_with(data)) {
        Err(format!(
            "{shown} overlaps the data folder, with every journal and all compiled code; grant another"
        ))
    } else {
        Ok(())
    }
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

/// `path` with its links followed, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let real = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    real.unwrap_or(path)
}

/// Puts what a tool has written to its folders on disk. Otherwise a power cut could lose the files of a step
/// that the log calls completed. The host does not know which files those are, so it syncs their file system.
pub(crate) async fn sync(call: &ToolCall) -> Result<(), String> {
    wait_for_descriptor(call).await;
    // Other programs' writes to that file system can make this slow.
    call.stop_timeout();
    let spec = call.spec.clone();
    let sync_all = move || {
        spec.access.dirs.iter().filter(|dir| dir.writable).try_for_each(|dir| {
            let synced = std::fs::File::open(&dir.host).and_then(|folder| Ok(rustix::fs::syncfs(folder)?));
            synced.map_err(|error| format!("cannot sync the folder {}: {error}", dir.host.display()))
        })
    };
    tokio::task::spawn_blocking(sync_all).await.expect("a panic aborts")
}
