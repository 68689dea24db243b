//! A damaged or full store stops only the work that it must, and says so.
