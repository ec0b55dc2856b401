//! Hosts that only a proxy reaches.
