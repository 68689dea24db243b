//! What is particular to C, and the drivers of the C and Rust toolchains.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::{project::Project, repository};

fn new(language: &str) -> Project {
    let project = Project::bare();
    project.loom(&["new", ".", "--lang", language]).exits(0);
    project
}

/// A project whose flow `hello` has this body. It may call the tool `greet`, which echoes.
fn flow(body: &str) -> Project {
    let project = new("c");
    let source = format!(
        r#"#include <loom.h>
#include <stdio.h>
static loom_result hello(loom_json input) {{
{body}
}}
LOOM_FLOWS({{.id = "hello", .run = hello}});
LOOM_TOOLS({{.id = "greet", .run = loom_ok}});
"#
    );
    project.write("main.c", source);
    project
}

fn write_program(project: &Project, name: &str, script: &str) {
    fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
    project.write(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A Rust project with no dependencies, which builds in a moment.
fn bare_crate(crate_type: &str) -> Project {
    let project = new("rust");
    let package = "[package]\nname = \"bare\"\nedition = \"2024\"";
    project.write("Cargo.toml", format!("{package}\n[lib]\ncrate-type = [\"{crate_type}\"]\n[workspace]\n"));
    project.write("src/lib.rs", "");
    project
}

#[test]
fn text_stays_text() {
    let project = new("c");
    for (input, name) in [
        (r#"{"name": ""}"#, ""),
        (r#"{"name": "\"}, \\ %s%n \/\b\f\n\r\t"}"#, "\"}, \\ %s%n /\u{8}\u{c}\n\r\t"),
        (r#"{"name": "a\u0000b\u001f"}"#, "a\0b\u{1f}"),
        (r#"{"name": "é😀 \u00e9\u20AC\ud83d\ude00"}"#, "é😀 é€😀"),
        (r#" { "in": [{"name": "]}"}], "name": 1, "na\u006de" : "last", "name\u0000": 2 } "#, "last"),
    ] {
        assert_eq!(project.loom(&["run", "hello", "--input", input]).output(), format!("Hello, {name}!"));
    }
    project.loom(&["run", "hello", "--input", r#"{"name": 7}"#]).exits(2).says("does not fit its schema");
}

#[test]
fn json_is_picked_apart_whatever_its_spacing() {
    let project = flow(
        r#"size_t count, none;
        const loom_json *items = loom_items(input, &count);
        loom_items(items[2], &none);
        bool absent = !loom_field(items[0], "a") && !loom_field(items[1], "b") && !loom_unquote(items[0]).bytes;
        return loom_ok(loom_format("[%zu,%s,%s,%zu,%d,%s]", count, items[0], loom_field(items[1], "a"), none,
                                   absent, loom_quote(loom_unquote("\"\\ud83d!\"").bytes)));"#,
    );
    let seen =
        project.loom(&["run", "hello", "--input", "[ -1.5e3 ,\n{\"a\":\t[\"\\\\\", {}]},[ ]]"]).output();
    assert_eq!(seen, json!([3, -1.5e3, ["\\", {}], 0, 1, "\u{fffd}!"]));
}

#[test]
fn a_loop_that_releases_does_not_grow() {
    let project = flow(
        r#"size_t mark = loom_mark(), pages = 0, winner;
        for (int turn = 0; turn < 60; turn++, loom_release(mark)) {
            if (turn == 10) pages = __builtin_wasm_memory_size(0);
            loom_json big = loom_format("\"%30000d\"", turn);
            loom_op ops[] = {loom_step("greet", big), loom_step("greet", big)};
            loom_saga saga = {0};
            LOOM_TRY(loom_saga_step(&saga, ops[0], "greet"));
            LOOM_TRY(loom_parallel(2, ops, 2));
            LOOM_TRY(loom_select(ops, 1, &winner));
            loom_saga_end(&saga, loom_permanent("no", big, loom_decide("choice", big, NULL)));
        }
        return loom_ok(loom_format("%zu", __builtin_wasm_memory_size(0) - pages));"#,
    );
    assert_eq!(project.loom(&["run", "hello"]).output(), 0);
}

#[test]
fn a_compensator_outlives_a_release() {
    let project = flow(
        r#"loom_saga saga = {0};
        size_t mark = loom_mark();
        for (int n = 1; n <= 2; n++, loom_release(mark)) {
            loom_on_failure(&saga, loom_step("greet", loom_format("%d", n), .id = loom_format("undo-%d", n)));
        }
        return loom_saga_end(&saga, loom_permanent("gave_up", "on purpose", NULL));"#,
    );
    project.loom(&["run", "hello", "--id", "x"]).exits(1).says("gave_up");
    let steps = project.events_of("x", "STEP_STARTED");
    let steps: Vec<_> = steps.iter().map(|it| [&it["metadata"]["id"], &it["payload"]["input"]]).collect();
    assert_eq!(json!(steps), json!([["undo-2", 2], ["undo-1", 1]]));
}

#[test]
fn parallel_starts_nothing_after_a_failure_and_lets_the_rest_end() {
    let project = flow(
        r#"loom_op ops[] = {loom_gate("slow"), loom_gate("late", .timeout_ms = 0), loom_step("greet", NULL)};
        return loom_parallel(2, ops, 3);"#,
    );
    project.loom(&["run", "hello", "--id", "x"]).exits(3);
    project.loom(&["resume", "x", "slow"]).exits(1).says("loom.timeout");
    assert_eq!(project.events_of("x", "STEP_STARTED").len(), 0);
}

#[test]
fn an_overflowing_stack_traps_and_what_was_printed_is_seen() {
    let project = flow(
        r#"char frame[1 << 21];
        return loom_ok(loom_format("%d", snprintf(frame, sizeof frame, "%s", input)));"#,
    );
    project.loom(&["run", "hello"]).exits(1).says("out of bounds");
    let project = flow(r#"printf("one\n"), printf("and no newline"); return loom_ok(NULL);"#);
    project.loom(&["run", "hello"]).exits(0).says("and no newline");
}

#[test]
fn a_compile_error_names_the_file_and_line() {
    flow("return nonsense;").loom(&["build"]).exits(2).says("main.c:4:").says("did not compile");
    flow("loom_sleep(1); return loom_ok(NULL);").loom(&["build"]).exits(2).says("main.c:4:");

    let project = bare_crate("cdylib");
    project.write("src/lib.rs", "\nconst N: u8 = nonsense;\n");
    project.loom(&["build"]).exits(2).says("src/lib.rs:2:").says("did not compile");
}

#[test]
fn a_change_to_an_included_file_is_built() {
    let project = flow("#include \".hidden/a #1 $.inc\"");
    fs::create_dir(project.path(".hidden")).unwrap();
    for n in [1, 2] {
        project.write(".hidden/a #1 $.inc", format!("return loom_ok(\"{n}\");"));
        assert_eq!(project.loom(&["run", "hello"]).output(), n);
    }
}

#[test]
fn our_own_sources_compile_without_a_warning() {
    for source in
        ["guest-sdk/c/templates/c/main.c", "examples-guests/reminder-c/main.c", "tests/guests/sdk-c/probe.c"]
    {
        let project = new("c");
        fs::copy(repository().join(source), project.path("main.c")).unwrap();
        let built = project.loom(&["build"]).exits(0);
        assert!(!built.err.contains("warning"), "{source}: {}", built.err);
    }
}

#[test]
fn a_missing_toolchain_names_the_command_that_installs_it() {
    let without_programs = format!("WASI_SDK= PATH=/nowhere {:?} build", env!("CARGO_BIN_EXE_loom"));
    new("rust").shell(&without_programs).exits(2).says("https://rustup.rs");

    let project = new("c");
    let install = "apt-get install clang-19 lld-19 wasi-libc";
    project.shell(&without_programs).exits(2).says(install);
    project.shell("WASI_SDK=sdk loom build").exits(2).says("sdk/bin/clang, which is missing");
    write_program(&project, "sdk/bin/clang", r#"exec clang-19 --sysroot=/nowhere "$@""#);
    project.shell("WASI_SDK=sdk loom build").exits(2).says("lacks its linker or libraries").says(install);
}

#[test]
fn a_missing_rust_target_names_the_command_that_adds_it() {
    let project = bare_crate("cdylib");
    write_program(&project, "bin/rustc", r#"exec "$REAL_RUSTC" --sysroot=/nowhere "$@""#);
    write_program(&project, "bin/cargo", &format!(r#"exec {:?} "$@""#, env!("CARGO")));
    let built = project.shell(r#"REAL_RUSTC=$(command -v rustc) PATH="$PWD/bin:$PATH" loom build"#);
    built.exits(2).says("missing; run `rustup target add wasm32-wasip2`");
}

#[test]
fn the_component_is_found_wherever_cargo_puts_it() {
    let project = bare_crate("cdylib");
    let built = project.shell("CARGO_TARGET_DIR=elsewhere loom build --json").output();
    let read = |name| fs::read(project.path(name)).unwrap();
    assert_eq!(read(built["output"].as_str().unwrap()), read("elsewhere/wasm32-wasip2/release/bare.wasm"));
    bare_crate("rlib").loom(&["build"]).exits(2).says(r#"crate-type = ["cdylib"]"#);
}
