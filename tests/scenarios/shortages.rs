//! Work waits when the host is short of memory or descriptors, and no check can use them up.
