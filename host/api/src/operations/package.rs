//! Code that is sent with a request.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use loom_engine::commands::{Bundle, Release};
use loom_manifest::{Manifest, Source};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use super::operation::requests;
use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
};

requests! {
    /// A manifest with its modules, or a single module without a manifest.
    Package {
        /// Each `.wasm` file in base64, keyed by its path in the manifest. Without a manifest, give exactly one.
        modules: BTreeMap<String, Module>;
        /// The contents of `loom.toml`, as JSON. The paths of its folders and certificates refer to the server.
        #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
        manifest: Box<Manifest>,
        /// Where the manifest was read from. This identifies the project if the manifest has no `name`.
        source: Source
    }
}

impl From<Bundle> for Package {
    fn from(bundle: Bundle) -> Self {
        match bundle {
            Bundle::Project(manifest, files, source) => {
                let modules = files.into_iter().map(|(path, bytes)| (path, Module(bytes))).collect();
                Self { manifest: Some(manifest), modules, source }
            }
            Bundle::File(path, bytes) => Self { modules: [(path, Module(bytes))].into(), ..Self::default() },
        }
    }
}

impl Package {
    /// Validates the package, and returns it as a release. This deploys nothing.
    pub(super) async fn into_release(self, context: &Context) -> Result<Release> {
        context.check_takes_code()?;
        let mut files: BTreeMap<_, _> =
            self.modules.into_iter().map(|(path, module)| (path, module.0)).collect();
        let bundle = if let Some(manifest) = self.manifest {
            Bundle::Project(manifest, files, self.source)
        } else if let Some((path, bytes)) = files.pop_first()
            && files.is_empty()
        {
            Bundle::File(path, bytes)
        } else {
            return Err(ErrorCode::Invalid.with("a package without a manifest must have exactly one module"));
        };
        Ok(Release::check(context.engine.runtime(), bundle, context.engine.limits()).await?)
    }
}

/// Validates a request's optional package. Only an operator may supply code, whatever action the route requires.
pub(super) async fn optional_release(
    context: &Context,
    caller: &Caller,
    package: Option<Package>,
) -> Result<Option<Release>> {
    let Some(package) = package else { return Ok(None) };
    caller.require(Action::Operate)?;
    Ok(Some(package.into_release(context).await?))
}

/// The contents of a `.wasm` file, in base64.
#[derive(Clone, Debug, Default, JsonSchema)]
pub struct Module(#[schemars(with = "String")] pub Arc<[u8]>);

impl Serialize for Module {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Module {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match BASE64_STANDARD.decode(String::deserialize(deserializer)?) {
            Ok(bytes) => Ok(Self(bytes.into())),
            Err(error) => Err(D::Error::custom(format!("a module is not valid base64: {error}"))),
        }
    }
}
