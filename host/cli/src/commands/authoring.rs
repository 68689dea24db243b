//! The commands that work on a project's files: `new`, `build` and `test`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use loom_build::Language;
use loom_engine::Runtime;
use loom_manifest::Limits;

use crate::{
    exit::{CommandResult, ExitStatus},
    input,
    render::{BuiltModule, Printer, ScenarioResult},
    scenario::{Scenario, ScenarioPlayer},
    terminal,
};

pub(super) fn new_project(folder: &Path, language: &str) -> Result<(), String> {
    loom_build::new_project(folder, language)?;
    let folder = terminal::shell_quote(&folder.to_string_lossy());
    let text = format!("{folder}\ncd {folder}\nloom test\nloom run hello --input '{{\"name\": \"Ada\"}}'");
    terminal::note("created", terminal::GOOD, &text);
    Ok(())
}

struct SourceFile {
    path: PathBuf,
    language: Language,
}

/// Builds the source at `path`, or every source that the manifest at `path` names.
pub(super) fn build(path: &Path, output: Option<&Path>) -> Result<Vec<BuiltModule>, String> {
    let working_directory = std::env::current_dir().unwrap_or_default();
    let manifest = input::manifest_path(path);
    let mut built = Vec::new();
    for (output, source) in sources_by_output(path, output)? {
        let component = input::build_source(&source.path, source.language, manifest.as_deref())?;
        loom_build::unpack_sdk(&source.path, source.language)?;
        loom_build::write(&output, &component)?;
        built.push(BuiltModule {
            source: source.path.display().to_string(),
            output: output.strip_prefix(&working_directory).unwrap_or(&output).display().to_string(),
            bytes: component.len(),
        });
    }
    Ok(built)
}

/// Returns the sources to build, keyed by the file that each is written to.
fn sources_by_output(path: &Path, output: Option<&Path>) -> Result<BTreeMap<PathBuf, SourceFile>, String> {
    let modules = match input::manifest_path(path) {
        Some(manifest) => input::module_paths(&manifest)?,
        None => vec![path.into()],
    };
    let mut sources = BTreeMap::<PathBuf, SourceFile>::new();
    for module in modules {
        let Some(language) = Language::of(&module) else { continue };
        let output = output.map_or_else(|| loom_build::output_of(&module), PathBuf::from);
        if output.extension().is_none_or(|extension| extension != "wasm") {
            return Err(format!("{} does not end in .wasm; give another --output", output.display()));
        }
        if let Some(other) = sources.get(&output) {
            return Err(format!(
                "{} and {} would both be written to {}; build each with --output",
                other.path.display(),
                module.display(),
                output.display()
            ));
        }
        sources.insert(output, SourceFile { path: module, language });
    }
    if sources.is_empty() {
        return Err(format!(
            "{} is not a source file, and names none; a source is a .ts, .js, .py or .c file, or a Cargo.toml",
            path.display()
        ));
    }
    Ok(sources)
}

/// Plays the scenarios in `files`. If `files` is empty, plays all the scenarios of the project.
pub(super) async fn test(
    runtime: Runtime,
    files: Vec<PathBuf>,
    project: &Path,
    printer: &Printer,
) -> CommandResult<ExitStatus> {
    if let Some(folder) = files.iter().find(|file| file.is_dir()) {
        let folder = folder.display();
        return Err(
            format!("{folder} is a folder; give scenario files, or a project with `--project`").into()
        );
    }
    let limits = Limits::default();
    let bundle = input::load_bundle(project, &limits)?;
    let files = if files.is_empty() { find_scenario_files(project)? } else { files };
    let mut scenarios = Vec::new();
    for file in files {
        let file = file.display().to_string();
        let json = input::read_json("a scenario", &format!("@{file}"), &limits).await?;
        let scenario = Scenario::parse(json.text()).map_err(|error| format!("{file}: {error}"))?;
        scenarios.push((file, scenario));
    }

    let player = ScenarioPlayer::new(runtime, bundle).await?;
    let total = scenarios.len();
    let mut passed = 0;
    for (file, scenario) in scenarios {
        let problems = player.play(scenario).await;
        if problems.is_empty() {
            passed += 1;
        }
        // The remaining scenarios are played even if printing fails, so that the exit code is correct.
        let _ = printer.scenario_result(&ScenarioResult { file, passed: problems.is_empty(), problems });
    }
    terminal::note("scenarios", terminal::QUIET, &format!("{passed} of {total} passed"));
    Ok(ExitStatus::of_check(passed == total))
}

/// Returns the `.json` files in the project's `tests` folder, sorted by name.
fn find_scenario_files(project: &Path) -> Result<Vec<PathBuf>, String> {
    let project_folder = if project.is_dir() { project } else { project.parent().unwrap_or(project) };
    let folder = project_folder.join("tests");
    let mut files = Vec::new();
    if let Ok(entries) = std::fs::read_dir(&folder) {
        files.extend(entries.flatten().map(|entry| entry.path()));
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    files.sort();
    if files.is_empty() {
        return Err(format!(
            "there is no scenario in {}; write one, or save one with `loom record ID`",
            folder.display()
        ));
    }
    Ok(files)
}
