use wasmtime::{
    Engine, Module, Store,
    component::{Component, Linker},
};

use super::*;

/// A program and a shared library, which have a table, a memory and two globals in common.
fn interpreter(library_code: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (import "double" (func $double (param "n" u32) (result u32)))
            (core func $double (canon lower (func $double)))
            (core module $base
                (memory (export "memory") 1)
                (table (export "table") 4 funcref)
                (global (export "first-slot") i32 (i32.const 2))
                (global $total (export "total") (mut i32) (i32.const 0))
                (func $begin (global.set $total (i32.const 100)))
                (start $begin))
            (core instance $base (instantiate $base))
            (core module $library
                (import "base" "table" (table 4 funcref))
                (import "base" "first-slot" (global $slot i32))
                (import "base" "total" (global $total (mut i32)))
                (import "host" "double" (func $double (param i32) (result i32)))
                (elem (global.get $slot) func $add $double)
                (func $add (param i32) (result i32) (i32.add (local.get 0) (global.get $total)))
                (func $never_called unreachable)
                (func $begin (global.set $total (i32.add (global.get $total) (i32.const 10))) {library_code})
                (start $begin))
            (core instance (instantiate $library
                (with "base" (instance $base))
                (with "host" (instance (export "double" (func $double))))))
            (core module $program
                (type (func))
                (type $unary (func (param i32) (result i32)))
                (import "base" "memory" (memory 1))
                (import "base" "table" (table 4 funcref))
                (func (export "run") (type $unary)
                    (call_indirect (type $unary) (local.get 0) (i32.const 2))
                    (call_indirect (type $unary) (i32.const 3))
                    (i32.add (i32.load8_u (i32.const 9)))))
            (core instance $program (instantiate $program (with "base" (instance $base))))
            (func (export "run") (param "n" u32) (result u32) (canon lift (core func $program "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn a_linked_interpreter_behaves_as_its_modules_did_with_the_memory_that_it_is_given() {
    let linked = link(&interpreter("")).unwrap();
    let engine = Engine::default();
    let memory = wat::parse_str(r#"(module (memory (export "memory") 1) (data (i32.const 9) "\07"))"#);
    let mut linker = Linker::new(&engine);
    linker.root().module(MEMORY_IMPORT, &Module::new(&engine, memory.unwrap()).unwrap()).unwrap();
    linker.root().func_wrap("double", |_, (n,): (u32,)| Ok((2 * n,))).unwrap();
    let mut store = Store::new(&engine, ());
    let instance = linker.instantiate(&mut store, &Component::new(&engine, &linked).unwrap()).unwrap();

    let run = instance.get_typed_func::<(u32,), (u32,)>(&mut store, "run").unwrap();
    assert_eq!(run.call(&mut store, (1,)).unwrap(), (2 * (1 + 100 + 10) + 7,));
    let read = instance.get_typed_func::<(), (Vec<u8>,)>(&mut store, READ_EXPORT).unwrap();
    let (bytes,) = read.call(&mut store, ()).unwrap();
    assert_eq!((bytes.len(), bytes[9]), (64 << 10, 7));
    assert!(!String::from_utf8_lossy(&linked).contains("never_called"));
}

#[test]
fn code_that_cannot_be_linked_is_refused_with_the_reason() {
    for (code, reason) in [
        ("(drop (table.grow (ref.null func) (i32.const 1)))", "instructions that change a table"),
        ("(call 99)", "an index that is out of range"),
    ] {
        let error = link(&interpreter(code)).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_component_that_imports_a_core_module_is_refused() {
    let text = r#"(component
        (import "m" (core module))
        (core module (import "x" "y" (func)) (memory 1))
        (core instance (instantiate 0)))"#;
    let error = link(&wat::parse_str(text).unwrap()).unwrap_err().to_string();
    assert!(error.contains("must not import or export a core module"), "{error}");
}
