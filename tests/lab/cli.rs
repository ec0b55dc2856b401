//! The commands that people run against a cluster.
