//! The etcd engine: every decision about an etcd cluster, whatever its members run on.
//!
//! A back end in `members` observes a cluster into an [`EtcdState`]. From that state the engine
//! makes a [`Plan`] of [`Action`]s, and the cluster's status. It does no I/O, reads no clock, and
//! knows no Machine and no Pod: what only a back end can decide, it asks through [`Backend`].

pub mod action;
mod backend;
pub mod maintenance;
pub mod membership;
mod membership_action;
mod plan;
pub mod record;
pub mod recovery;
mod refusal;
pub mod restore;
pub mod rotation;
mod secrets;
mod setup;
mod state;
pub mod status;
pub mod upgrade;

pub use action::{Action, HostNote, HostOperation, NotObserved, Operation};
pub use backend::Backend;
pub use plan::{Plan, PlanBuilder, Stage};
pub use secrets::{CaError, EtcdCas, Secrets};
pub use setup::{create_keys, may_create_cas};
pub use state::{Clients, EtcdState, HostDetails, HostState, SurvivorData};
