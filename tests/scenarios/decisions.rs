//! An answer, a verdict or a fork that is repeated or late acts on nothing else.
