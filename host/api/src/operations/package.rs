use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use loom_engine::commands::{Bundle, Release};
use loom_manifest::{Manifest, Source};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::operation::requests;
use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
};

requests! {
    /// Code, with or without a manifest.
    Package {
        /// Each `.wasm` file in base64, by the path that the manifest gives it. With no manifest there is one.
        modules: BTreeMap<String, Module>;
        /// `loom.toml` as JSON. Its folders and certificates are paths on the server.
        #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
        manifest: Box<Manifest>,
        /// Where the manifest was read, which tells it from others if it has no `name`.
        source: Source
    }
}

/// A `.wasm` file.
#[derive(Clone, Debug, Default, JsonSchema)]
pub struct Module(#[schemars(with = "String")] pub Arc<[u8]>);

impl Serialize for Module {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Module {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes
            .map(|bytes| Self(bytes.into()))
            .map_err(|error| serde::de::Error::custom(format!("a module is not base64: {error}")))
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
    pub(crate) async fn check(self, api: &Api) -> Result<Release> {
        let mut files: BTreeMap<_, _> =
            self.modules.into_iter().map(|(path, module)| (path, module.0)).collect();
        let bundle = match (self.manifest, files.len()) {
            (Some(manifest), _) => Bundle::Project(manifest, files, self.source),
            (None, 1) => {
                files.pop_first().map(|(path, bytes)| Bundle::File(path, bytes)).expect("there is one")
            }
            (None, _) => {
                return Err(ErrorCode::Invalid.with("a package with no manifest has exactly one module"));
            }
        };
        Ok(Release::check(api.engine.runtime(), bundle, api.engine.limits()).await?)
    }

    /// New code is an operator's to bring, whatever the route.
    pub(crate) async fn check_for(
        package: Option<Self>,
        api: &Api,
        caller: &Caller,
    ) -> Result<Option<Release>> {
        let Some(package) = package else { return Ok(None) };
        caller.may(Some(Action::Operate))?;
        package.check(api).await.map(Some)
    }
}
