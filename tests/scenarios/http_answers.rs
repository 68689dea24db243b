//! What a tool sends, and how the answers that it gets are decoded and classified.
