//! What users hand over: JSON arguments, manifests and modules.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_api::operations::Exported;
use loom_build::Language;
use loom_engine::commands::Bundle;
use loom_journal::{FORMAT_VERSION, Json, excerpt};
use loom_manifest::{Limits, Manifest, tool_header};

pub const MANIFEST: &str = "loom.toml";

/// Room for a byte-order mark and line ends around a value that is just within the limit.
const PADDING: u64 = 1024;

fn unreadable(name: impl std::fmt::Display, error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::InvalidData => format!("{name} is not UTF-8 text; save it as UTF-8"),
        _ => format!("cannot read {name}: {error}"),
    }
}

/// The value of the option `flag`: text, `@file` or `-`.
pub async fn json(flag: &'static str, argument: &str, limits: &Limits) -> Result<Json, String> {
    // On another thread, so that a wait for standard input can be interrupted.
    let (argument, limits) = (argument.to_owned(), *limits);
    tokio::task::spawn_blocking(move || read_json(flag, &argument, &limits)).await.expect("a panic aborts")
}

fn read_json(flag: &str, argument: &str, limits: &Limits) -> Result<Json, String> {
    let most = limits.payload.0.saturating_add(PADDING);
    let read = |name: &str, source: &mut dyn Read| {
        let mut bytes = Vec::new();
        let length = source.take(most).read_to_end(&mut bytes).map_err(|error| unreadable(name, error))?;
        if length as u64 == most {
            limits.check_bytes(&format!("the start of {name}"), most)?;
        }
        io::read_to_string(&*bytes).map_err(|error| unreadable(name, error))
    };
    let (name, text) = match argument.strip_prefix('@') {
        Some(path) => {
            let mut file = File::open(path).map_err(|error| unreadable(path, error))?;
            if let Some(size) = file.metadata().ok().map(|it| it.len()).filter(|it| *it >= most) {
                limits.check_bytes(path, size)?;
            }
            (path, read(path, &mut file)?)
        }
        None if argument == "-" => ("standard input", read("standard input", &mut io::stdin())?),
        None => (flag, argument.into()),
    };
    let text = text.trim_start_matches('\u{feff}');
    // Checked untrimmed first, so that an error's line and column are the user's.
    let value = Json::parse(text).and_then(|json| Json::parse(json.raw().get()));
    value.map_err(|error| match name == flag {
        true => format!(
            "{flag} is not JSON ({error}): {}\n  keys and strings need double quotes, as in '{{\"name\": \"Ada\"}}'; \
             a file is given as @FILE",
            excerpt(text)
        ),
        false => format!("{name} is not JSON ({error}); correct it, as {flag} takes exactly one JSON value"),
    })
}

/// A text file, or standard input for `-`.
pub fn text(path: &Path) -> Result<String, String> {
    let text =
        if path == Path::new("-") { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    text.map(|text| text.trim_start_matches('\u{feff}').into())
        .map_err(|error| unreadable(path.display(), error))
}

/// What `loom export` printed.
pub fn export(path: &Path) -> Result<Exported, String> {
    #[derive(serde::Deserialize)]
    struct Header {
        format: u32,
    }

    let text = &text(path)?;
    serde_json::from_str(text).map_err(|error| match serde_json::from_str(text) {
        Ok(Header { format }) if format > FORMAT_VERSION => {
            format!(
                "{} has format version {format}, and this loom reads version {FORMAT_VERSION}",
                path.display()
            )
        }
        _ => format!("{} is not what `loom export` writes: {error}", path.display()),
    })
}

/// A `.wasm` file, or what a source builds to.
fn module(path: &Path, limits: &Limits) -> Result<Arc<[u8]>, String> {
    if let Some(language) = Language::of(path) {
        return loom_build::build(path, language, loom_wasm::with_interpreter).map(Arc::from);
    }
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => {
            format!("there is no file {}; build it, or correct the path", path.display())
        }
        _ => unreadable(path.display(), error),
    };
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(unreadable)?;
    limits.check_module(&path.display().to_string(), file.metadata().map_err(unreadable)?.len())?;
    file.take(limits.module.0).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes.into())
}

/// One module.
pub fn file(path: &Path, limits: &Limits) -> Result<Bundle, String> {
    Ok(Bundle::File(path.display().to_string(), module(path, limits)?))
}

/// The manifest that `path` is or holds. Any other path is a module.
pub fn manifest_at(path: &Path) -> Option<PathBuf> {
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    if path.is_dir() {
        Some(path.join(MANIFEST))
    } else {
        (is_toml && Language::of(path).is_none()).then(|| path.into())
    }
}

/// A manifest, the folder that holds one, or a module.
pub fn bundle(path: &Path, limits: &Limits) -> Result<Bundle, String> {
    manifest_at(path).map_or_else(|| file(path, limits), |manifest| project(&manifest))
}

fn manifest(path: &Path) -> Result<Manifest, String> {
    let text = fs::read_to_string(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            format!("there is no {}; give the path of a manifest or a module", path.display())
        }
        _ => unreadable(path.display(), error),
    })?;
    toml::from_str(&text).map_err(|error| format!("{}: {}", path.display(), error.to_string().trim_end()))
}

/// Each entry that has a module: its table, its name and that module.
fn entries(manifest: &Manifest) -> impl Iterator<Item = (&str, &String, &String)> {
    let flows = manifest
        .flows
        .iter()
        .filter(|(_, flow)| flow.agent.is_none())
        .map(|(name, flow)| ("flows", name, &flow.module));
    flows.chain(manifest.tools.iter().filter_map(|(name, tool)| Some(("tools", name, tool.module.as_ref()?))))
}

/// The paths of the modules that the manifest at `path` names.
pub fn modules_of(path: &Path) -> Result<Vec<PathBuf>, String> {
    let files: BTreeSet<_> = entries(&manifest(path)?).map(|(.., file)| path.with_file_name(file)).collect();
    Ok(files.into_iter().collect())
}

fn project(path: &Path) -> Result<Bundle, String> {
    let mut manifest = manifest(path)?;
    let folder = path.parent().unwrap_or(path);

    let mut modules = BTreeMap::new();
    for (table, name, file) in entries(&manifest) {
        if file.is_empty() {
            return Err(format!(
                "[{table}.{name}]: `module` is empty or missing; give the path of a source or a .wasm file"
            ));
        } else if !modules.contains_key(file) {
            let bytes = module(&folder.join(file), &manifest.limits)
                .map_err(|why| format!("[{table}.{name}]: {why}"))?;
            modules.insert(file.clone(), bytes);
        }
    }
    // Absolute, as the tool may be run by a process started elsewhere.
    for path in manifest.tools.values_mut().flat_map(|tool| tool.paths_mut()) {
        *path = std::path::absolute(folder.join(&path)).map_err(|error| unreadable(path.display(), error))?;
        if path.to_str().is_none() {
            return Err(format!("the path {} is not UTF-8; move the project", path.display()));
        }
    }
    let code: Vec<_> = modules
        .keys()
        .map(|file| folder.join(file))
        .chain([path.into()])
        .flat_map(std::path::absolute)
        .collect();
    check_folders(&manifest, &code)?;
    for dir in manifest.tools.values_mut().flat_map(|tool| &mut tool.dirs) {
        dir.host =
            dir.host.canonicalize().ok().filter(|real| real.to_str().is_some()).unwrap_or(dir.host.clone());
    }
    Ok(Bundle::Project(Box::new(manifest), modules, Some(crate::source::of(path)?)))
}

/// Refuses a folder through which a tool could widen some grant, or read a private key. `code` is
/// the manifest and its modules.
fn check_folders(manifest: &Manifest, code: &[PathBuf]) -> Result<(), String> {
    let tools = || manifest.tools.values();
    let keys: Vec<_> = tools().flat_map(|tool| &tool.client_key).collect();
    let others = tools()
        .flat_map(|tool| tool.dirs.iter().map(|dir| &dir.host).chain(&tool.ca).chain(&tool.client_cert));
    let others: Vec<_> = others.chain(code).collect();
    for (name, dir) in
        manifest.tools.iter().flat_map(|(name, tool)| tool.dirs.iter().map(move |dir| (name, dir)))
    {
        let Ok(folder) = dir.host.canonicalize() else { continue };
        // On the way there too, as whoever can write to a folder can replace a link in it.
        let is_inside = |path: &&&PathBuf| {
            let real = path.canonicalize().ok();
            let steps = path.ancestors().skip(1).chain(real.as_deref().and_then(Path::parent));
            steps.flat_map(Path::canonicalize).any(|step| step.starts_with(&folder))
        };
        if let Some(path) = keys.iter().find(is_inside) {
            return Err(format!(
                "{}: a folder may not hold the key {}; move it",
                tool_header(name),
                path.display()
            ));
        } else if let Some(path) = others.iter().find(is_inside).filter(|_| dir.writable) {
            return Err(format!(
                "{}: a writable folder may not hold {}; grant another",
                tool_header(name),
                path.display()
            ));
        }
    }
    Ok(())
}
