//! The commands whose exit code says nothing of an execution.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use loom_api::{
    Grant,
    operations::{self as ops, Package},
};
use loom_engine::{Config, Runtime};
use loom_store::{DataProtection, SqlStore};
use tempfile::NamedTempFile;

use super::{Loom, client_of};
use crate::{
    Exit, Halt,
    args::{Identity, Operating, Scope, Token},
    input,
    render::Printer,
    terminal,
};

impl Loom<'_> {
    pub(super) async fn operate(&mut self, command: Operating) -> Result<(), Halt> {
        let (client, printer) = (&self.client, &self.printer);
        let pause = |Scope { flow, tool }, paused| client.call(ops::Pause { paused, flow, tool });
        match command {
            Operating::Deploy { rollback: true, .. } => {
                printer.deployed(&client.call(ops::RollBack {}).await?)
            }
            Operating::Deploy { path, .. } => {
                let package: Package = input::bundle(&path, &self.limits().await?)?.into();
                if self.unopened.is_some() {
                    client.call(ops::Check { package: package.clone() }).await?;
                    self.create_data_folder().await?;
                }
                self.printer.deployed(&self.client.call(ops::Deploy { package }).await?)
            }
            Operating::Deployed => printer.deployment(&client.call(ops::Deployed {}).await?),
            Operating::Undeploy { project, schedule, webhook } => {
                printer.deployed(&client.call(ops::Undeploy { project, schedule, webhook }).await?)
            }
            Operating::Check { path } => printer.reach(
                &client
                    .call(ops::Check { package: input::bundle(&path, &self.limits().await?)?.into() })
                    .await?,
            ),
            Operating::Pause(scope) => printer.pauses(&pause(scope, true).await?, false),
            Operating::Unpause(scope) => printer.pauses(&pause(scope, false).await?, true),
            Operating::Start { flow, start } => {
                let (input, Identity { id, tenant, subject }) =
                    (self.json("--input", &start.input).await?, start.identity);
                printer.started(
                    &client
                        .call(ops::Start { flow, input, id, tenant, subject, ..Default::default() })
                        .await?,
                )
            }
            Operating::Recover => {
                printer.list(&client.call(ops::Recover::default()).await?.executions, "nothing was due")
            }
            Operating::Token(Token::Ls) => printer.tokens(&client.call(ops::ListTokens {}).await?),
            Operating::Token(Token::Revoke { name }) => Ok(client.call(ops::RevokeToken { name }).await?),
            Operating::Token(Token::Create { name, allow, flow, tenant }) => {
                self.create_data_folder().await?;
                let grant = Grant { actions: allow, flows: flow, tenant };
                self.printer.new_token(&self.client.call(ops::CreateToken { name, grant }).await?)
            }
            Operating::Backup { file } => self.backup(&file).await,
        }
    }

    async fn backup(&self, path: &Path) -> Result<(), Halt> {
        if self.unopened.is_some() {
            return Err(format!(
                "there is nothing in {} to back up; check --data",
                self.printer.data.display()
            )
            .into());
        }
        let keys_path = path.with_added_extension("keys");
        let (file, keys) = (NewFile::at(path)?, NewFile::at(&keys_path)?);
        // In this order, so that every log in the one has its key in the other.
        self.client.backup(file.partial.path(), false).await?;
        self.client.backup(keys.partial.path(), true).await?;
        if keys.partial.as_file().metadata().map_or(true, |it| it.len() > 0) {
            keys.finish(Ok(()))?;
            let text = format!(
                "the subjects' keys are in {}; keep only the latest such file, as an older one undoes erasures",
                keys_path.display()
            );
            terminal::note("backup", terminal::WAITING, &text);
        }
        file.finish(Ok(()))
    }
}

/// A file that appears only when it is whole, and is its owner's alone.
pub(super) struct NewFile<'a> {
    path: &'a Path,
    pub(super) partial: NamedTempFile,
}

fn unwritten(path: &Path, error: io::Error) -> Halt {
    format!("cannot write {}: {error}", path.display()).into()
}

impl<'a> NewFile<'a> {
    pub(super) fn at(path: &'a Path) -> Result<Self, Halt> {
        if path.exists() {
            return Err(format!("{} exists already; give a new file", path.display()).into());
        }
        let partial =
            std::path::absolute(path).and_then(|path| NamedTempFile::new_in(path.with_file_name("")));
        Ok(Self { path, partial: partial.map_err(|error| unwritten(path, error))? })
    }

    pub(super) fn finish(self, written: io::Result<()>) -> Result<(), Halt> {
        let folder = self.partial.path().with_file_name("");
        let publish = |()| {
            self.partial.as_file().sync_all()?;
            self.partial.persist_noclobber(self.path)?;
            File::open(folder)?.sync_all()
        };
        written.and_then(publish).map_err(|error| unwritten(self.path, error))
    }
}

/// A restored folder is paused, as it may be about to repeat what was done after the backup.
pub(super) async fn restore(
    file: &Path,
    keys: Option<PathBuf>,
    config: Config,
    runtime: Runtime,
    printer: &Printer<'_>,
) -> Result<Exit, Halt> {
    let keys = keys.or(Some(file.with_added_extension("keys")).filter(|keys| keys.exists()));
    let pause = async |store: SqlStore| {
        let missing = store.keyless_subjects().await.map_err(loom_api::Error::from)?.len();
        if missing > 0 {
            let text = format!(
                "the keys of {missing} subjects are missing, and their executions cannot be read; --keys names a backup of them"
            );
            terminal::note("warning", terminal::BAD, &text);
        }
        let client = client_of(store, config, runtime, false).await?;
        if client.call(ops::Deployed {}).await?.registered.version > 0 {
            client.call(ops::Pause { paused: true, flow: None, tool: None }).await?;
        }
        Ok(())
    };
    SqlStore::restore((file, keys.as_deref()), printer.data, pause).await.map_err(|halt| match halt {
        Halt::Refused(why) => format!("cannot restore {}: {why}", file.display()).into(),
        halt => halt,
    })?;
    let unpause = printer.command("unpause", &[], "");
    let text = format!(
        "everything is paused, as steps done since the backup would run again\nwhen that is safe: {unpause}"
    );
    terminal::note("restored", terminal::WAITING, &text);
    Ok(Exit::Done)
}

pub(super) async fn copy(database: SqlStore, printer: &Printer<'_>) -> Result<Exit, Halt> {
    let count = database
        .copy_from_folder(printer.data)
        .await
        .map_err(|why| format!("cannot copy {}: {why}", printer.data.display()))?;
    printer.copied(count).map(|()| Exit::Done)
}
