//! How Python is built: which files and packages go into the component, and when each top level runs.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{assert_has, project::Project, repository};

const PACKAGES: &str = ".venv/lib/python3.9/site-packages";

fn write(project: &Project, name: &str, contents: &str) {
    fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
    project.write(name, contents);
}

/// Installs version 1.0 of a distribution by hand. `metadata` holds further headers.
fn install(project: &Project, name: &str, metadata: &str, files: &[(&str, &str)]) {
    let info = format!("{PACKAGES}/{name}-1.0.dist-info");
    write(project, &format!("{info}/METADATA"), &format!("Name: {name}\nVersion: 1.0\n{metadata}"));
    let record: Vec<_> = files.iter().map(|(path, _)| format!("{path},,\n")).collect();
    write(project, &format!("{info}/RECORD"), &record.concat());
    for (path, contents) in files {
        write(project, &format!("{PACKAGES}/{path}"), contents);
    }
}

#[test]
fn files_work_as_in_cpython_and_private_ones_stay_out() {
    let project = Project::bare();
    let guest = repository().join("tests/guests/python-files");
    for file in loom_build::files_in(&guest) {
        let name = file.strip_prefix(&guest).unwrap().to_str().unwrap();
        write(&project, name, &fs::read_to_string(&file).unwrap());
    }
    let cpython = Command::new("python3").args(["-B", "operations.py"]).current_dir(&guest).output().unwrap();
    let expected: Value = serde_json::from_slice(&cpython.stdout).unwrap();

    let private = [".env", "prod.env", "api_key.txt", "out/old.txt", "tests/run.json", "drafts/a.txt"];
    let unused_sources = ["shop/credentials.py", "tests/test_live.py"];
    let more = ["accessToken.txt", "shop.db-wal"];
    for name in private.into_iter().chain(unused_sources).chain(more).chain([
        "inbox/mail.txt",
        "keys.json",
        "other-data/open.lock",
    ]) {
        write(&project, name, "mail");
    }
    project.write("chat.txt", "dummy-token");
    project.write("account.json", "-----BEGIN PRIVATE KEY-----");
    project.write("shop.db", "SQLite format 3\0");
    fs::File::options().append(true).open(project.path("shop.db")).unwrap().set_len(40 << 20).unwrap();
    std::os::unix::fs::symlink(".env", project.path("link.txt")).unwrap();
    project
        .write("pyproject.toml", "[tool.loom]\ninclude = ['keys.json', 'chat.txt']\nexclude = ['./drafts']");
    project.set_variable("LOOM_SECRET_CHAT_FILE", "chat.txt");

    let output = project.loom(&["run", "main", "--id", "e"]).says("the tool prints").output();
    let shop = ["shop/__init__.py", "shop/plugin.py", "shop/prices.csv"];
    let files = [&["app.py", "keys.json", "operations.py", "pyproject.toml"][..], &shop].concat();
    assert_eq!(output["files"], json!(files));
    assert_eq!(output["withheld"], json!([true, ["FileNotFoundError", "ENOENT"]]));
    assert_eq!(output["in_flow"], expected);
    assert_eq!(output["in_tool"], expected);
    assert_eq!(output["folders"], json!(vec![json!([["from-build"], "mail", ["CHAT"]]); 2]));
    assert_eq!(project.read("out/report.txt"), "mail");
    assert_eq!(output["read_only"], json!(["OSError", "EROFS"]));
    assert_eq!(output["zones"], json!(["2030-01-01T00:00:00+01:00", "2030-07-01T00:00:00+02:00"]));
    assert_eq!(output["has_version_1"], true);
    assert_has(output["filled"].as_str().unwrap().to_lowercase(), "memory");
    project.loom(&["replay", "e"]).exits(0);

    // This program has no way to compute an import, so the sources that it does not name stay out.
    project
        .write("alone.py", "import loom, os\n@loom.flow\nasync def look():\n    return sorted(os.listdir())");
    let listed = project.loom(&["run", "alone.py"]).output();
    let sources = listed.as_array().unwrap().iter().filter(|name| name.as_str().unwrap().ends_with(".py"));
    assert_eq!(Vec::from_iter(sources), [&json!("alone.py")]);

    fs::File::create(project.path("film.bin")).unwrap().set_len(40 << 20).unwrap();
    project.loom(&["build"]).exits(2).says("film.bin (40960 KiB)").says("`exclude` in [tool.loom]");
}

const SHOP: &str = r#"
import os, uuid
try:
    from ._fast import SPEED
except ImportError:
    SPEED = "slow"
try:
    from settings import CURRENCY
except ImportError:
    CURRENCY = open("currency.txt").read() if os.path.exists("currency.txt") else "none"
MODE = os.environ.get("MODE")
IMPORT_ID = uuid.uuid4().hex
"#;

const APP: &str = r#"
import importlib.metadata, importlib.resources, importlib.util
import loom, shop

@loom.tool
def look():
    import lazy
    return [lazy.SECRET is not None, lazy.IMPORT_ID]

loom.tool(id="look_with_secret")(look.function)

@loom.flow
async def main():
    (plugin,) = importlib.metadata.entry_points(group="shop.plugins")
    return {
        "shop": [shop.SPEED, shop.CURRENCY, shop.MODE],
        "import": shop.IMPORT_ID,
        "data": importlib.resources.files(shop).joinpath("rates.txt").read_text(),
        "metadata": [plugin.load(), importlib.metadata.version("needed")],
        "has_linter": bool(importlib.util.find_spec("lin" + "ter")),
        "looks": [await loom.step(tool) for tool in ("look", "look", "look_with_secret")],
    }
"#;

#[test]
fn packages_are_imported_once_unless_the_program_could_tell() {
    let project = Project::bare();
    // The libraries look like Rust, but no index has their source. Trying to build one would log a warning.
    let shop = [("shop/__init__.py", SHOP), ("shop/rates.txt", "old"), ("shop/_fast.abi3.so", "pyo3")];
    install(&project, "shop", "Requires-Dist: needed>=1\nRequires-Dist: linter; extra == 'dev'\n", &shop);
    install(&project, "needed", "", &[("needed.py", "")]);
    install(&project, "linter", "", &[("linter.abi3.so", "pyo3")]);
    install(&project, "gift", "", &[("gift/__init__.py", ""), ("gift/wrap.py", "PAPER = 'red'")]);
    let entry_points = "[shop.plugins]\ngift = gift.wrap:PAPER";
    write(&project, &format!("{PACKAGES}/gift-1.0.dist-info/entry_points.txt"), entry_points);
    let lazy = "import os, uuid\nSECRET = os.environ.get('CHAT')\nIMPORT_ID = uuid.uuid4().hex";
    write(&project, &format!("{PACKAGES}/lazy.py"), lazy);
    project.write(
        "loom.toml",
        "[flows.main]\nmodule = 'app.py'\ntools = ['look', 'look_with_secret']\n[tools.look]\nmodule = 'app.py'\n\
         [tools.look_with_secret]\nmodule = 'app.py'\nplain-secrets = ['CHAT']",
    );
    project.set_secret("CHAT", "dummy");
    project.set_variable("PIP_NO_INDEX", "1");
    let run = |source: &str| {
        project.write("app.py", source);
        let run = project.loom(&["run", "main"]);
        assert!(!run.err.contains("native extension"), "{}", run.err);
        run.output()
    };

    let first = run(APP);
    assert_eq!(first["shop"], json!(["slow", "none", null]));
    assert_eq!(first["data"], "old");
    assert_eq!(first["metadata"], json!(["red", "1.0"]));
    assert_eq!(first["has_linter"], false);
    // `lazy` was imported during the build, and again only for the tool whose secret it reads.
    assert_eq!(first["looks"][0], first["looks"][1]);
    assert_eq!([&first["looks"][0][0], &first["looks"][2][0]], [false, true]);
    assert_eq!(run(&format!("{APP}\n# edited"))["import"], first["import"]);

    project.write("settings.py", "CURRENCY = 'EUR'");
    assert_eq!(run(APP)["shop"], json!(["slow", "EUR", null]));

    fs::remove_file(project.path("settings.py")).unwrap();
    project.write("currency.txt", "CHF");
    assert_eq!(run(APP)["shop"], json!(["slow", "CHF", null]));

    fs::remove_file(project.path("currency.txt")).unwrap();
    write(&project, &format!("{PACKAGES}/shop/rates.txt"), "new");
    let last = run(&format!("import os\nos.environ['MODE'] = 'test'\n{APP}"));
    assert_eq!(last["shop"], json!(["slow", "none", "test"]));
    assert_eq!(last["data"], "new");
}

#[test]
fn a_native_extension_that_cannot_be_built_is_named_by_the_build() {
    let project = Project::bare();
    let hiding =
        "try:\n    from . import _core\nexcept ImportError:\n    raise ImportError('reinstall') from None";
    install(&project, "arrays", "", &[("arrays/__init__.py", hiding), ("arrays/_core.abi3.so", "C")]);
    install(&project, "rusty", "", &[("rusty.abi3.so", "pyo3")]);
    project.set_variable("PIP_NO_INDEX", "1");

    project.write("app.py", "import loom\n\n@loom.tool\ndef total():\n    import arrays\n");
    let built = project.loom(&["build", "app.py"]).exits(2).says("app.py:5: ");
    built.says("`arrays._core` is a native extension of arrays 1.0").says("use a pure-Python package");

    project.write("app.py", "import rusty\n");
    let built = project.loom(&["build", "app.py"]).exits(2).says("app.py:1: ");
    built.says("pip could not fetch the source archive of rusty==1.0");

    write(&project, &format!("{PACKAGES}/rusty-1.0.dist-info/direct_url.json"), "{}");
    project.loom(&["build", "app.py"]).exits(2).says("installed from a file, a folder or a repository");
}
