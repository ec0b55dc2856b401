//! What the controllers would do, for `quorate explain`.
