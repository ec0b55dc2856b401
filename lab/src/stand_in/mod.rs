//! What takes the place of servers and virtual machines under a real infrastructure provider. It knows nothing of
//! Quorate. The simulated vCenter is in `lab/tools/vsphere`, because its library is written in Go.

pub mod bare_metal;
pub mod guest;
