//! Cluster API v1.14.
