//! Who is asking, and what they may do.

mod caller;
mod grant;
mod tokens;

pub use caller::*;
pub use grant::*;
pub use tokens::*;
