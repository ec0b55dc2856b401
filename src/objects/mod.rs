//! Kubernetes objects, and the client that reads and writes them.

mod client;
mod error;
mod finalizers;
mod handle;
#[cfg(feature = "program")]
mod kube_server;
mod meta;
mod metadata;
mod owner;
pub mod server;

pub use client::{Namespace, Objects};
pub use error::ApiError;
pub use finalizers::{add_finalizer_patch, has_finalizer, remove_finalizer_patch};
pub use handle::Handle;
pub use meta::*;
pub use metadata::{Metadata, Watched};
pub use owner::Owner;
