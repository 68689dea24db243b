//! The streams of a view.

use super::routes::CustomRoute;

pub(super) fn routes() -> Vec<CustomRoute> {
    Vec::new()
}
