//! Bindings generated from `loom.wit`.
//!
//! Flows and tools use separate worlds, so a component exports only the interfaces that it implements.

#![expect(missing_docs, reason = "generated from WIT, and public only for `export!`")]

pub(crate) use flows::loom::kernel::{concurrent, requests, syscalls, types};
pub(crate) use tools::loom::kernel::{http_answers, tool_context};

pub mod flows {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "flows",
        pub_export_macro: true,
        export_macro_name: "export_flows",
    });
}

pub mod tools {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "tools",
        with: { "loom:kernel/types@1.1.0": crate::bindings::types },
        pub_export_macro: true,
        export_macro_name: "export_tools",
    });
}
