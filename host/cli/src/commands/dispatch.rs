//! Passes each command to its implementation, and stops the process cleanly afterwards.

use clap::CommandFactory;

use super::{
    admin, authoring, backup, chat, client, context::CommandContext, control, inspect, lifecycle, links,
    projections, protection, requests, schedules, serve, setup::Setup, tasks, test_server,
};
use crate::{
    args::{ApiCommand, Args, Command},
    exit::{CommandResult, ExitStatus},
    render::Printer,
    terminal::{self, ShutdownSignals},
};

pub async fn run(args: Args) -> CommandResult<ExitStatus> {
    crate::input::set_data_folder(&args.data);
    let setup = Setup::new(&args);
    let printer =
        Printer { json: args.json, data_folder: args.data.clone(), server_url: setup.server_url.clone() };
    if setup.server_url.is_some() && is_local_only(&args.command) {
        return Err("this command works on a data folder; leave out --server, and unset LOOM_SERVER".into());
    }
    match args.command {
        Command::Api(command) => {
            return run_until_interrupted(CommandContext::open(setup, printer).await?, command).await;
        }
        Command::Test { files, project } => {
            return authoring::test(setup.runtime()?, files, &project, &printer).await;
        }
        Command::TestServer(args) => test_server::run(&setup, args).await?,
        Command::Client(args) => client::run(setup, printer, args).await?,
        Command::New { folder, lang } => authoring::new_project(&folder, &lang)?,
        Command::Build { path, output } => printer.built(&authoring::build(&path, output.as_deref())?)?,
        Command::Restore { file, keys } => backup::restore(&setup, &file, keys, &printer).await?,
        Command::Copy => backup::copy_to_database(&setup, &printer).await?,
        Command::Completions { shell } => print_completions(shell)?,
    }
    Ok(ExitStatus::Success)
}

fn is_local_only(command: &Command) -> bool {
    matches!(command, Command::Api(ApiCommand::Serve(_)) | Command::Restore { .. } | Command::Copy)
}

fn print_completions(shell: clap_complete::Shell) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "loom", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end())
}

/// Runs `command` until it ends or a signal arrives, and then shuts down. A signal during the shutdown
/// exits the process at once.
async fn run_until_interrupted(
    mut context: CommandContext,
    command: ApiCommand,
) -> CommandResult<ExitStatus> {
    let mut signals = ShutdownSignals::listen();
    // A signal is the normal way to stop a server.
    let status_after_signal = match command {
        ApiCommand::Serve(_) => ExitStatus::Success,
        _ => ExitStatus::Interrupted,
    };
    let result = tokio::select! {
        result = run_api_command(&mut context, command) => result,
        () = signals.next() => {
            if context.is_local() {
                let text = "running steps are finishing; interrupt again to stop at once";
                terminal::note("stopping", terminal::WAITING, text);
            }
            Ok(status_after_signal)
        }
    };
    tokio::select! {
        () = context.shut_down() => result,
        () = signals.next() => std::process::exit(ExitStatus::Interrupted as i32),
    }
}

async fn run_api_command(context: &mut CommandContext, command: ApiCommand) -> CommandResult<ExitStatus> {
    match command {
        ApiCommand::Serve(args) => serve::serve(context, args).await,
        ApiCommand::Dev { path, listen } => serve::dev(context, &path, listen).await,
        ApiCommand::Mcp { path } => serve::mcp(context, path.as_deref()).await,
        ApiCommand::Chat(args) => chat::run(context, args).await,
        ApiCommand::Control(command) => control::run(context, command).await,
        ApiCommand::Request(command) => requests::run(context, command).await,
        ApiCommand::Schedule(command) => schedules::run(context, command).await,
        ApiCommand::Task(command) => tasks::run(context, command).await,
        ApiCommand::Inspect(command) => inspect::run(context, command).await,
        ApiCommand::Link(command) => links::run(context, command).await,
        ApiCommand::Projection(command) => projections::run(context, command).await,
        ApiCommand::Admin(command) => admin::run(context, command).await,
        ApiCommand::Lifecycle(command) => lifecycle::run(context, command).await,
        ApiCommand::Protection(command) => protection::run(context, command).await,
    }
}
