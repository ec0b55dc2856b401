//! The plan for members as pods.
