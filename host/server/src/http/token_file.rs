//! The operator's token that a server creates when there is no token yet.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use loom_api::{Action, Caller, ErrorCode, Result, TokenStore, TokenText};
use tempfile::NamedTempFile;

use super::settings::Settings;

/// Returns the token in the data folder's file `token`, if it is valid. If no token exists anywhere, this
/// creates one first.
pub(super) async fn read_or_create(tokens: &TokenStore<'_>, settings: &Settings) -> Result<Option<String>> {
    let path = settings.data.join("token");
    let cannot_write =
        |error| ErrorCode::Unavailable.with(format!("cannot write {}: {error}", path.display()));
    // Servers that start together may share the folder, so they lock it until this function returns.
    let folder = fs::File::open(&settings.data).map_err(cannot_write)?;
    folder.lock().map_err(cannot_write)?;

    if settings.token.is_none() {
        if tokens.list().await?.is_empty() {
            let token = TokenText::generate("operator")?;
            // The file comes first. Otherwise a crash could leave a stored token whose text nobody has.
            write_private(&settings.data, &path, token.as_str()).map_err(cannot_write)?;
            match tokens.add(&token, Caller::operator("").grant).await {
                // A node on another machine stored its token first.
                Err(error) if error.code == ErrorCode::Conflict => {
                    fs::remove_file(&path).map_err(cannot_write)?
                }
                result => result?,
            }
        }
        let has_operator =
            tokens.list().await?.iter().any(|(_, token)| token.grant.actions.contains(&Action::Operate));
        if !has_operator {
            tracing::warn!(
                "no token has the action `operate`; `loom token create NAME --allow operate` creates one"
            );
        }
    }

    let token = fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    let is_valid = tokens.authenticate(&token).await?.is_some();
    Ok(is_valid.then_some(token))
}

/// Atomically writes `line` to `path`, which is in `folder`. Only the file's owner can read it.
fn write_private(folder: &Path, path: &Path, line: &str) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
