//! The native functions with which the SDK runs a top level for a snapshot.

use rquickjs::{Object, Result, function::Func};

use super::convert::Text;
use crate::loom::snapshot::{loading, variables};

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("beginStep", Func::from(loading::begin_step))?;
    native.set("variable", Func::from(|Text(name)| variables::get(&name)))?;
    native.set("variableNames", Func::from(variables::names))
}
