//! A view as A2UI messages.

use super::routes::CustomRoute;

pub(super) fn routes() -> Vec<CustomRoute> {
    Vec::new()
}
