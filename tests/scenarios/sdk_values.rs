//! Values that cross between Python, Rust or C and the host arrive as they were meant, or are refused.
