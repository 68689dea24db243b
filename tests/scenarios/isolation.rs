//! A guest that misbehaves harms only itself.

use serde_json::json;

use crate::support::{assert_has, ops::*, project::Project};

#[test]
fn flows_that_panic_spin_recurse_or_hog_harm_no_other() {
    let project = Project::new();
    project.set_limits("cpu = \"500ms\"");
    let rogues = [
        ("panic", json!({"panic": "oh no"}), "failed", "oh no"),
        ("spin1", json!("spin"), "suspended", "computed for over 500ms"),
        ("spin2", json!("spin"), "suspended", "computed for over 500ms"),
        ("spin3", json!("spin"), "suspended", "computed for over 500ms"),
        ("recurse", json!("recurse"), "suspended", "out of stack"),
        ("hog", json!({"hog": 100_000}), "suspended", "over its limit of 256 MiB"),
    ];
    for (id, mischief, ..) in &rogues {
        project.start(id, &json!([{"mischief": mischief}]));
    }
    project.start("good", &json!([call(ask("once", "a")), echo(1)]));
    project.loom(&["recover"]).exits(0);
    assert_eq!(project.show("good")["output"], json!(["a", 1]));
    for (id, _, status, why) in rogues {
        assert_eq!(project.show(id)["status"], status);
        assert_has(project.loom(&["show", id]).out, why);
    }
    project.loom(&["cancel", "spin1"]).exits(1);
}

#[test]
fn more_spinning_guests_than_cores_do_not_stop_another_flow() {
    let project = Project::new();
    project.set_limits("cpu = \"1h\"");
    let spin = json!({"mischief": "spin"});
    let spinners = json!([open(child("flow", json!([spin]))), open(step("tool", "act", spin))]);
    let count = std::thread::available_parallelism().unwrap().get();
    let _host = project.spawn_run(
        "e",
        &json!([{"repeat": [count, spinners]}, call(sleep(100)), call(ask("once", "alive"))]),
    );
    project.mock.await_request("alive", 1);
}

#[test]
fn breaking_the_contract_traps() {
    let project = Project::new();
    let breaches = [
        (json!("bareNext"), "no handle open"),
        (json!({"bareAbandon": 7}), "7, which is not an open handle"),
        (emit("STEP_COMPLETED"), "reserved"),
        (json!({"emit": ["e", {"text": "{oops"}]}), "is not JSON"),
        (json!({"return": {"text": ""}}), "the flow's output is not JSON"),
        (json!("toolContext"), "only a running tool"),
    ];
    for (number, (op, why)) in breaches.into_iter().enumerate() {
        project.run(&number.to_string(), &json!([op])).exits(1).says("loom.trap").says(why);
    }
    let seen = project
        .run(
            "tool",
            &json!([
                call(step("s", "act", "syscall")),
                call(step("s", "act", json!({"emit": "EXECUTION_COMPLETED"})))
            ]),
        )
        .output();
    assert_eq!(codes(&seen), json!(["loom.trap", "loom.trap"]));
}

#[test]
fn a_flow_sees_no_files_or_environment_and_a_tool_only_its_folders() {
    let project = Project::new();
    let write = |tool, path| call(step("s", tool, json!({"append": path})));
    let ops =
        json!(["snoop", write("act", "/out/a"), write("writer", "/out/../b"), write("writer", "/out/c")]);
    assert_eq!(
        codes(&project.run("e", &ops).output()),
        json!([[[false, false, false], 0, 0], "io", "io", 1])
    );
    project.edit(", writable = true", "");
    assert_eq!(codes(&project.run("read-only", &json!([write("writer", "/out/d")])).output()), json!(["io"]));
    assert_eq!(
        ["out/a", "b", "out/c", "out/d"].map(|path| project.path(path).exists()),
        [false, false, true, false]
    );
}

#[test]
fn a_bare_file_gets_its_own_tools_and_none_that_were_deployed() {
    let project = Project::new();
    project.loom(&["deploy"]).exits(0);
    let ops = json!([echo(1), call(ask("once", "a")), open(child("c", json!([echo(2)]))), NEXT]);
    assert_eq!(
        codes(&project.loom(&["run", "script.wasm", "--input", &ops.to_string()]).output()),
        json!([1, "loom.denied", [2]])
    );
    project.loom(&["deploy", "script.wasm"]).exits(2).says("was deployed from a manifest");
    project.loom(&["start", "script", "--id", "e", "--input", &ops.to_string()]).exits(0);
    project.loom(&["recover"]).exits(0);
    assert_eq!(project.show("e")["output"], json!([1, "a", [2]]));
}

#[test]
fn flows_run_where_the_os_refuses_the_pool() {
    let project = Project::new();
    assert_eq!(project.shell("ulimit -v 8000000 && loom run echo --input 7").output(), 7);
}

#[test]
fn compiled_code_is_cached_and_a_damaged_copy_is_never_run() {
    let project = Project::empty();
    let hello = crate::support::built("examples-guests/hello/build/hello.wasm");
    let run = || {
        assert_eq!(
            project.loom(&["run", hello.to_str().unwrap(), "--input", r#"{"name":"Ada"}"#]).output(),
            "Hello, Ada!"
        )
    };
    run();
    let file = std::fs::read_dir(project.path(".loom/cache")).unwrap().next().unwrap().unwrap().path();
    let inode = || std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap());
    let first = inode();
    let mut code = std::fs::read(&file).unwrap();
    run();
    assert_eq!(inode(), first, "it was compiled and written again");

    code[5000..9000].fill(0xff);
    std::fs::write(&file, &code).unwrap();
    run();
    assert_ne!(std::fs::read(&file).unwrap(), code);
}
