//! `clusterctl move`.
