//! Generates the typed clients that `loom client` writes.
//!
//! A project's JSON Schemas are first read into [`types::Type`], which has only what both languages can
//! express. Any other constraint is left out, and the server still checks it.
//!
//! Names and descriptions come from users. They reach the output only through [`names`], which makes
//! identifiers of them, and through each language's functions for string literals and comments.
//!
//! | Module | Owns |
//! |---|---|
//! | [`python`](mod@python), [`typescript`](mod@typescript) | the text of each language's file |
//! | [`project`] | the flows, entities and worker tools, each with its types |
//! | [`schema`] | reading JSON Schemas |
//! | [`types`] | types, and their unions and intersections |
//! | [`names`] | identifiers that are valid and distinct |

mod names;
mod project;
mod python;
mod schema;
mod types;
mod typescript;

use loom_api::operations::InterfaceList;

use self::project::Project;

/// Returns a TypeScript module that gives the package `loom-client` the types of `interfaces`.
pub(crate) fn typescript(interfaces: &InterfaceList) -> String {
    typescript::render(&Project::read(interfaces, typescript::RESERVED_TYPE_NAMES))
}

/// Returns a Python module that wraps the package `loom-client` in classes with the types of `interfaces`.
pub(crate) fn python(interfaces: &InterfaceList) -> String {
    python::render(&Project::read(interfaces, python::RESERVED_TYPE_NAMES))
}
