//! What callers of the API and the command line are told, and what they may see.
