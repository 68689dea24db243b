//! Loom's changes to `wasi:filesystem`, for tools.

use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::{
    filesystem::{WasiFilesystem, WasiFilesystemView},
    p2::bindings::filesystem::{
        preopens,
        types::{Descriptor, DescriptorFlags, HostDescriptor, OpenFlags, PathFlags},
    },
};

use crate::{folders::wait_for_descriptor, instance::InstanceState};

pub(super) fn add_to_linker(linker: &mut Linker<InstanceState>) -> Result<()> {
    make_open_wait(linker)?;
    note_writable_folders(linker)
}

/// Makes `open-at` wait while the host is short of file descriptors. A tool would mistake the error for its own.
fn make_open_wait(linker: &mut Linker<InstanceState>) -> Result<()> {
    type Arguments = (Resource<Descriptor>, PathFlags, String, OpenFlags, DescriptorFlags);
    // The version must be the one that wasmtime-wasi defines.
    let mut types = linker.instance("wasi:filesystem/types@0.2.12")?;
    types.func_wrap_async("[method]descriptor.open-at", |mut store, arguments: Arguments| {
        Box::new(async move {
            let state = store.data_mut();
            let call = state.attempt()?.call.clone();
            wait_for_descriptor(&call).await;
            let (folder, path_flags, path, open_flags, flags) = arguments;
            match state.filesystem().open_at(folder, path_flags, path, open_flags, flags).await {
                Ok(file) => Ok((Ok(file),)),
                Err(error) => Ok((Err(error.downcast()?),)),
            }
        })
    })
}

/// Notes on the attempt when the tool asks for its folders. Until then, the tool cannot have written to them.
fn note_writable_folders(linker: &mut Linker<InstanceState>) -> Result<()> {
    preopens::add_to_linker::<_, WasiFilesystem>(linker, |state| {
        if let Ok(attempt) = state.attempt()
            && attempt.call.spec.access.has_writable_dir()
        {
            attempt.call.note_writable_folder();
        }
        state.filesystem()
    })
}
