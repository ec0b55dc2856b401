//! The engine's plans for members as pods, over a namespace and an etcd that do only what they are
//! told.

mod corruption;
mod members;
mod preview;
mod record;
mod restore;
mod rotation;
mod world;
