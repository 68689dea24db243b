//! The page of an approval link.

use super::routes::CustomRoute;

pub(super) fn routes() -> Vec<CustomRoute> {
    Vec::new()
}
