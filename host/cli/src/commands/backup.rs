//! The commands that copy a whole store: `backup`, `restore` and `copy`.

use std::path::{Path, PathBuf};

use loom_api::operations as ops;
use loom_engine::Runtime;
use loom_store::{DataProtection, SqlStore};

use super::{context::CommandContext, new_file::NewFile, setup::Setup};
use crate::{
    exit::{CommandError, CommandResult},
    render::Printer,
    terminal::{BAD, WAITING, note},
};

/// Returns the path of the file that holds the subjects' keys for `backup`.
fn keys_path(backup: &Path) -> PathBuf {
    backup.with_added_extension("keys")
}

pub(super) async fn back_up(context: &CommandContext, path: &Path) -> CommandResult {
    if context.has_temporary_store() {
        let folder = context.data_folder().display();
        return Err(format!("there is nothing in {folder} to back up; check --data").into());
    }
    let keys_path = keys_path(path);
    let logs_file = NewFile::create(path)?;
    let keys_file = NewFile::create(&keys_path)?;
    // The keys are copied last, so that every log in the backup has its key in the file of keys.
    context.client.backup(logs_file.temporary_path(), false).await?;
    context.client.backup(keys_file.temporary_path(), true).await?;
    if !keys_file.is_empty() {
        keys_file.commit()?;
        let text = format!(
            "the subjects' keys are in {}; keep only the latest file of keys, because an older one undoes erasures",
            keys_path.display()
        );
        note("backup", WAITING, &text);
    }
    logs_file.commit()
}

pub(super) async fn restore(
    setup: &Setup,
    backup: &Path,
    keys: Option<PathBuf>,
    printer: &Printer,
) -> CommandResult {
    if setup.database_url.is_some() {
        return Err(
            "this command makes a data folder; run it with no database URL, and then `loom copy`".into()
        );
    }
    let runtime = setup.runtime()?;
    let default_keys = keys_path(backup);
    let keys = keys.or(default_keys.exists().then_some(default_keys));
    let prepare = async |store| prepare_restored_store(setup, store, runtime).await;
    match SqlStore::restore((backup, keys.as_deref()), &setup.data_folder, prepare).await {
        Err(CommandError::Message(message)) => {
            return Err(format!("cannot restore {}: {message}", backup.display()).into());
        }
        result => result?,
    }
    let unpause = printer.command_line("unpause", &[], "");
    let text = format!(
        "everything is paused, as steps done since the backup would run again\nwhen that is safe: {unpause}"
    );
    note("restored", WAITING, &text);
    Ok(())
}

/// Warns about missing keys and pauses everything. Without the pause, the executions could repeat the
/// steps that ran after the backup.
async fn prepare_restored_store(setup: &Setup, store: SqlStore, runtime: Runtime) -> CommandResult {
    let missing = store.keyless_subjects().await.map_err(loom_api::Error::from)?.len();
    if missing > 0 {
        let text = format!(
            "the keys of {missing} subjects are missing, and their executions cannot be read; \
             give a backup of the keys with --keys"
        );
        note("warning", BAD, &text);
    }
    let client = setup.local_client(store, runtime).await?;
    let has_deployment = client.call(ops::Deployed {}).await?.registered.version > 0;
    if has_deployment {
        client.call(ops::Pause { paused: true, flow: None, tool: None, tenant: None }).await?;
    }
    Ok(())
}

pub(super) async fn copy_to_database(setup: &Setup, printer: &Printer) -> CommandResult {
    let Some(url) = &setup.database_url else {
        return Err("give the database with --database-url, or in LOOM_DATABASE_URL".into());
    };
    let database = setup.connect_to_database(url).await?;
    let count = database
        .copy_from_folder(&setup.data_folder)
        .await
        .map_err(|error| format!("cannot copy {}: {error}", setup.data_folder.display()))?;
    printer.copied(count)
}
