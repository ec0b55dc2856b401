//! Installing and upgrading Quorate as pods.
