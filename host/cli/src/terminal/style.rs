//! The text styles, named for what they tell the reader.

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const QUIET: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
