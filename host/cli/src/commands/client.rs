//! `loom client`, which writes a typed client for a project.

use std::path::Path;

use loom_api::operations::{InterfaceList, Interfaces};
use loom_engine::commands::Release;
use loom_manifest::Limits;

use super::{context::CommandContext, setup::Setup};
use crate::{
    args::{ClientArgs, ClientLanguage},
    codegen,
    exit::CommandResult,
    input::{self, MANIFEST_FILE},
    render::Printer,
    terminal,
};

pub(super) async fn run(setup: Setup, printer: Printer, args: ClientArgs) -> CommandResult {
    let own_manifest = Some(Path::new(MANIFEST_FILE)).filter(|path| path.exists() && !args.deployed);
    let interfaces = match args.path.as_deref().or(own_manifest) {
        Some(path) => describe_project(&setup, path).await?,
        None => describe_deployment(setup, printer).await?,
    };
    let code = match args.lang {
        ClientLanguage::Ts => codegen::typescript(&interfaces),
        ClientLanguage::Python => codegen::python(&interfaces),
    };
    let Some(file) = args.out else { return terminal::print_exactly(code.trim_end()) };
    loom_build::write(&file, code.as_bytes())?;
    terminal::note("written", terminal::GOOD, &file.to_string_lossy());
    Ok(())
}

/// Compiles the project at `path`. This opens no store, and does not call a server.
async fn describe_project(setup: &Setup, path: &Path) -> CommandResult<InterfaceList> {
    let bundle = input::load_bundle(path, &Limits::default())?;
    Ok(InterfaceList::of(&Release::check(&setup.runtime()?, bundle, Limits::default()).await?))
}

async fn describe_deployment(setup: Setup, printer: Printer) -> CommandResult<InterfaceList> {
    let context = CommandContext::open(setup, printer).await?;
    let interfaces = context.client.call(Interfaces {}).await;
    context.shut_down().await;
    let interfaces = interfaces?;
    if interfaces.flows.is_empty() && interfaces.workers.is_empty() {
        return Err("nothing is deployed that you may call; give the path of a manifest".into());
    }
    Ok(interfaces)
}
