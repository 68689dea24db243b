//! Views.

use serde::{Deserialize, Serialize};

/// `[views.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewSpec {}
