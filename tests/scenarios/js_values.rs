//! Values that cross between JavaScript and the host arrive as they were meant, or are refused.
