//! Projects share a data folder without touching each other, and a deployment replaces one whole.
