;; The Python extension `_loom_snapshot`, which does what the SDK cannot do in Python before a snapshot is taken.
;; It is written as text, so that building a Python project needs no C compiler.
(module
  (@dylink.0 (mem-info (memory 192 3) (table 3 0)) (needed "libc.so"))
  (import "env" "memory" (memory 1))
  (import "env" "__indirect_function_table" (table 0 funcref))
  (import "env" "__memory_base" (global $data i32))
  (import "env" "__table_base" (global $table i32))
  (import "env" "malloc" (func $malloc (param i32) (result i32)))
  (import "env" "free" (func $free (param i32)))
  (import "env" "__wasilibc_reset_preopens" (func $reset_libc))
  (import "env" "Py_GetConstant" (func $get_constant (param i32) (result i32)))
  (import "env" "PyModuleDef_Init" (func $init_module (param i32) (result i32)))
  (import "env" "_Py_SetImmortal" (func $set_immortal (param i32)))
  (import "wasi_snapshot_preview1" "reset_adapter_state" (func $reset_adapter))

  ;; The data has four names of 16 bytes, then four `PyMethodDef`s at 64, and then the `PyModuleDef` at 128.
  (data (global.get $data) "forget_host\00\00\00\00\00make_immortal\00\00\00fill_holes\00\00\00\00\00\00_loom_snapshot")
  (elem (global.get $table) func $forget_host $make_immortal $fill_holes)

  (func (export "PyInit__loom_snapshot") (result i32)
    (local $module i32)
    ;; The flag 4 is METH_NOARGS, and 8 is METH_O.
    (call $define_method (i32.const 0) (i32.const 4))
    (call $define_method (i32.const 1) (i32.const 8))
    (call $define_method (i32.const 2) (i32.const 4))
    (local.set $module (i32.add (global.get $data) (i32.const 128)))
    (i32.store offset=20 (local.get $module) (i32.add (global.get $data) (i32.const 48))) ;; m_name
    (i32.store offset=32 (local.get $module) (i32.add (global.get $data) (i32.const 64))) ;; m_methods
    (call $init_module (local.get $module)))

  (func $define_method (param $index i32) (param $flags i32)
    (local $name i32)
    (local.set $name (i32.add (global.get $data) (i32.mul (local.get $index) (i32.const 16))))
    (i32.store offset=64 (local.get $name) (local.get $name))
    (i32.store offset=68 (local.get $name) (i32.add (global.get $table) (local.get $index)))
    (i32.store offset=72 (local.get $name) (local.get $flags)))

  (func $none (result i32)
    (call $get_constant (i32.const 0)))

  ;; Makes libc and the WASI adapter drop their handles. componentize-py does the same before its own snapshot.
  (func $forget_host (param i32 i32) (result i32)
    (call $reset_adapter)
    (call $reset_libc)
    (call $none))

  ;; Python never changes the reference count of an immortal object, and never frees it.
  (func $make_immortal (param i32) (param $object i32) (result i32)
    (call $set_immortal (local.get $object))
    (call $none))

  ;; Uses up the heap's small free blocks. The large ones are taken first, and are given back at the end.
  (func $fill_holes (param i32 i32) (result i32)
    (local $large i32)
    (local.set $large (call $take_all (i32.const 0x80000)))
    (drop (call $take_all (i32.const 1024)))
    (drop (call $take_all (i32.const 4)))
    (loop $more
      (i32.load (local.get $large))
      (call $free (local.get $large))
      (br_if $more (local.tee $large)))
    (call $none))

  ;; Allocates blocks of one size until the memory has to grow. Returns the last. Each points to the one before.
  (func $take_all (param $size i32) (result i32)
    (local $pages i32)
    (local $last i32)
    (local $next i32)
    (local.set $pages (memory.size))
    (loop $more
      (local.set $next (call $malloc (local.get $size)))
      (i32.store (local.get $next) (local.get $last))
      (local.set $last (local.get $next))
      (br_if $more (i32.eq (memory.size) (local.get $pages))))
    (local.get $last)))
