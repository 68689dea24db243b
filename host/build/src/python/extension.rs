//! Compiles the native extensions that are written in Rust to WebAssembly, from their source archives.
//!
//! The installed library is only examined. pip fetches the archive of the same version, and cargo builds it.
//! The user's cache keeps the result by name and version, or the log if the code does not compile.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use super::{
    environment::Environment,
    packages::Native,
    toolchain::{self, Toolchain, run, scratch_folder},
};
use crate::{Result, cache, io_error, write};

const TARGET: &str = "wasm32-wasip2";
const WASM_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const PYO3_CONFIG: &str = "implementation=CPython\nversion=3.14\nshared=true\nabi3=false\npointer_width=32\n\
    build_flags=\nsuppress_build_script_link_lines=true\n";
/// pip asks an archive's build backend for its metadata, even to download it. This backend takes the place of
/// the real ones, so that they need not be installed and `setup.py` does not run.
const BACKEND: &str = r#"import email, pathlib
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    metadata = pathlib.Path("PKG-INFO").read_bytes()
    info = pathlib.Path(folder, email.message_from_bytes(metadata)["Name"].replace("-", "_") + ".dist-info")
    info.mkdir()
    (info / "METADATA").write_bytes(metadata)
    return info.name
"#;
/// The library leaves libc and Python's functions undefined, for componentize-py to link.
const LINK_ARGUMENTS: [&str; 7] = [
    "-Clink-self-contained=no",
    "-Clinker=rust-lld",
    "-Clink-arg=--shared",
    "-Clink-arg=--experimental-pic",
    "-Clink-arg=--unresolved-symbols=import-dynamic",
    "-Clink-arg=--no-export-dynamic",
    "-Clink-arg=-Bsymbolic",
];
/// Small code is also quick to compile, both for rustc and for wasmtime.
const PROFILE: [(&str, &str); 5] =
    [("OPT_LEVEL", "s"), ("LTO", "false"), ("CODEGEN_UNITS", "16"), ("STRIP", "true"), ("DEBUG", "false")];

/// Returns the extension as a WebAssembly library. The error is for the guest to raise if it is imported.
pub(super) fn library(native: &Native, environment: &Environment) -> Result<Vec<u8>> {
    let module = &native.module;
    let installed = environment.read(&native.path)?;
    if installed.starts_with(WASM_HEADER) {
        return Ok(installed);
    }
    let Some(name) = &native.distribution else {
        return Err(format!(
            "`{module}` is a native extension that no installed package lists, so Loom cannot find its source; \
             install it with pip, or use a pure-Python package instead"
        ));
    };
    let version = &environment.distributions[name].version;
    let subject = format!("`{module}` is a native extension of {name} {version}");
    if memchr::memmem::find(&installed, b"pyo3").is_none() {
        return Err(format!(
            "{subject}, and Loom can build only those that are written in Rust with PyO3; \
             use a pure-Python package instead, or call this one through an HTTP or MCP tool"
        ));
    }
    if !native.is_needed {
        return Err(format!(
            "{subject}, which Loom did not build because it seemed optional; \
             add `import {module}` to your program to have it built"
        ));
    }
    // An index may have an unrelated package with the same name and version.
    if environment.is_from_url(name) {
        return Err(format!(
            "{subject}, which was installed from a file, a folder or a repository, so Loom cannot fetch its source; \
             publish its source archive to your package index, and install it from there"
        ));
    }
    let folder = cache::user_folder()?.join(format!("python/extensions-{}", toolchain::VERSION));
    Extension { module, name, version, folder }.get_or_build().map_err(|problem| {
        let message = format!("{subject}, which Loom could not build for WebAssembly: {problem}");
        tracing::warn!("{message}");
        message
    })
}

struct Extension<'a> {
    module: &'a str,
    /// The distribution's name.
    name: &'a str,
    version: &'a str,
    /// The cache of all extensions. They share a target folder there, so their common crates compile once.
    folder: PathBuf,
}

impl Extension<'_> {
    fn get_or_build(&self) -> Result<Vec<u8>> {
        let release = format!("{}-{}", self.name, self.version);
        let output = self.folder.join(&release).join(self.module).with_added_extension("so");
        if let Ok(library) = fs::read(&output) {
            return Ok(library);
        }
        let _lock = cache::lock(&self.folder)?;
        if let Ok(library) = fs::read(&output) {
            return Ok(library);
        }
        let log_file = output.with_extension("log");
        if !log_file.exists() {
            check_rust(&self.folder)?;
            tracing::info!(
                "compiling {release} to WebAssembly, which can take minutes; later builds reuse it"
            );
            let scratch = scratch_folder()?;
            let source = self.download(scratch.path())?;
            match self.compile(&source)? {
                Compiled::Library(library) => return write(&output, &library).map(|()| library),
                Compiled::Errors(log) => write(&log_file, log.as_bytes())?,
            }
        }
        // The message becomes part of the component, so it gives no path that has the user's name in it.
        let log_file = log_file.strip_prefix(cache::user_folder()?).unwrap_or(&log_file).display();
        Err(format!(
            "it does not compile; use a newer version, or a pure-Python package instead. \
             The errors are in {log_file} in Loom's cache folder. Delete that file to try again"
        ))
    }

    /// Unpacks the source archive inside `scratch`, and returns its folder.
    fn download(&self, scratch: &Path) -> Result<PathBuf> {
        let backends = scratch.join("backends");
        for file in ["maturin.py", "setuptools/__init__.py", "setuptools/build_meta.py"] {
            write(&backends.join(file), BACKEND.as_bytes())?;
        }
        let downloads = scratch.join("downloads");
        let requirement = format!("{}=={}", self.name, self.version);
        let mut pip = Toolchain::open()?.pip("download");
        pip.env("PYTHONPATH", backends)
            .env("SETUPTOOLS_USE_DISTUTILS", "stdlib")
            .arg("--dest")
            .arg(&downloads);
        pip.args(["--no-deps", "--no-binary", ":all:", "--use-pep517", "--no-build-isolation"]);
        run(pip.args(["--ignore-requires-python", "--", &requirement])).map_err(|log| {
            tracing::warn!("{log}");
            format!("pip could not fetch the source archive of {requirement}; check that your index has it")
        })?;

        let source = scratch.join("source");
        fs::create_dir(&source).map_err(io_error("create", &source))?;
        let archive = crate::files_in(&downloads).next().ok_or("pip saved no source archive")?;
        run(Command::new("tar").args(["--strip-components=1", "-xf"]).arg(archive).current_dir(&source))
            .map_err(|log| format!("tar could not unpack its source archive: {log}"))?;
        Ok(source)
    }

    /// An `Err` is a problem that may pass, such as a failed download.
    fn compile(&self, source: &Path) -> Result<Compiled> {
        let settings = self.crate_settings(source);
        let manifest = settings.get("manifest-path").or(settings.get("path")).and_then(Value::as_str);
        let manifest = source.join(manifest.unwrap_or("Cargo.toml"));
        if !manifest.is_file() {
            return Ok(Compiled::Errors("Loom found no Cargo.toml in the source archive.\n".into()));
        }
        let cargo = |subcommand: &str| {
            let mut cargo = Command::new("cargo");
            // Outside the archive, cargo ignores the archive's own settings and its choice of toolchain.
            cargo.current_dir(&self.folder).args([subcommand, "--target", TARGET, "--manifest-path"]);
            cargo.arg(&manifest);
            cargo
        };
        run(&mut cargo("fetch")).map_err(|log| {
            tracing::warn!("{log}");
            "cargo could not fetch its crates; check that cargo can reach its registry"
        })?;

        let config = self.folder.join("pyo3.cfg");
        write(&config, PYO3_CONFIG.as_bytes())?;
        // Rust's standard library asks for a libc, which must not be linked in a second time.
        let empty_libc = self.folder.join("empty-libc");
        write(&empty_libc.join("libc.a"), b"!<arch>\n")?;

        let mut rustc = cargo("rustc");
        rustc.env("PYO3_CONFIG_FILE", config).env("PYO3_BUILD_EXTENSION_MODULE", "1");
        rustc
            .env("CARGO_ENCODED_RUSTFLAGS", rust_flags())
            .env("CARGO_TARGET_DIR", self.folder.join("target"));
        rustc.envs(PROFILE.map(|(name, value)| (format!("CARGO_PROFILE_RELEASE_{name}"), value)));
        rustc.args(["--release", "--lib", "--crate-type=cdylib", "--message-format=json-render-diagnostics"]);
        for feature in settings["features"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            rustc.args(["--features", feature]);
        }
        if settings["no-default-features"] == true {
            rustc.arg("--no-default-features");
        }
        rustc.arg("--").args(LINK_ARGUMENTS).arg("-L").arg(empty_libc);
        let output = rustc.output().map_err(io_error("run", Path::new("cargo")))?;
        let log = String::from_utf8_lossy(&output.stderr);
        if output.status.code().is_none() || log.contains("(signal: ") || log.contains("No space left") {
            return Err("the compiler was interrupted, or ran out of memory or disk; build again".into());
        }
        let Some(file) = built_library(&output.stdout).filter(|_| output.status.success()) else {
            return Ok(Compiled::Errors(log.into()));
        };
        let library = fs::read(&file).map_err(io_error("read", &file))?;
        Ok(Compiled::Library(without_unused_imports(&library).map_err(|error| error.to_string())?))
    }

    /// Returns the table of `pyproject.toml` that describes the crate, for maturin or for setuptools-rust.
    fn crate_settings(&self, source: &Path) -> Value {
        let text = fs::read_to_string(source.join("pyproject.toml")).unwrap_or_default();
        let pyproject: Value = toml::from_str(&text).unwrap_or_default();
        let mut extensions =
            pyproject["tool"]["setuptools-rust"]["ext-modules"].as_array().into_iter().flatten();
        let extension = extensions.find(|extension| extension["target"] == self.module);
        extension.unwrap_or(&pyproject["tool"]["maturin"]).clone()
    }
}

enum Compiled {
    Library(Vec<u8>),
    Errors(String),
}

fn check_rust(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(io_error("create", folder))?;
    let mut rustc = Command::new("rustc");
    match run(rustc.current_dir(folder).args(["--print", "target-libdir", "--target", TARGET])) {
        Ok(libraries) if Path::new(libraries.trim()).is_dir() => Ok(()),
        Ok(_) => Err(format!("Rust's target for components is missing; run `rustup target add {TARGET}`")),
        Err(_) => Err(format!(
            "Rust is missing; install rustup from https://rustup.rs, then run `rustup target add {TARGET}`"
        )),
    }
}

fn rust_flags() -> String {
    let mut flags = vec!["-Crelocation-model=pic".to_owned()];
    // The messages of panics name source files, and the user's paths must stay out of the component.
    for folder in [env::home_dir(), env::var_os("CARGO_HOME").map(PathBuf::from)].into_iter().flatten() {
        flags.push(format!("--remap-path-prefix={}=~", folder.display()));
    }
    flags.join("\x1f")
}

/// Searches cargo's `messages` for the last `.wasm` file, which is that of the crate itself.
fn built_library(messages: &[u8]) -> Option<PathBuf> {
    let messages = messages.rsplit(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Value>);
    let files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
    files.filter_map(|file| file.as_str().filter(|name| name.ends_with(".wasm")).map(PathBuf::from)).next()
}

/// Drops the sections in which the `wasi` crates declare all of WASI. They clash with the SDK's trimmed copy.
fn without_unused_imports(library: &[u8]) -> wasmparser::Result<Vec<u8>> {
    let mut reader = wasmparser::BinaryReader::new(library, 0);
    let mut kept = reader.read_bytes(WASM_HEADER.len())?.to_vec();
    while !reader.eof() {
        let start = reader.current_position();
        let is_custom = reader.read_u8()? == 0;
        let mut section = reader.read_reader()?;
        if !(is_custom && section.read_string()?.contains("with-all-of-its-exports-removed")) {
            kept.extend_from_slice(&library[start..reader.current_position()]);
        }
    }
    Ok(kept)
}
