//! Leader election, probes and metrics.
