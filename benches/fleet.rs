//! What a fleet of clusters costs the manager.

fn main() {}
