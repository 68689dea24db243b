//! Reads what the user supplies: JSON arguments, manifests, modules, exports and keys.
//!
//! A JSON argument or a `.wasm` file is never read far beyond its size limit. An error is a message that is
//! ready to print. This folder does not print, and does not call the API.

mod build;
mod export;
mod folder_grants;
mod json;
mod keys;
mod layouts;
mod module;
mod project;
mod source;
mod text;
mod watch;

pub use build::{build_source, set_data_folder};
pub use export::read_export;
pub use json::read_json;
pub use keys::read_keyring;
pub use module::load_module;
pub use project::{MANIFEST_FILE, load_bundle, manifest_path, module_paths};
pub use watch::ProjectWatcher;
