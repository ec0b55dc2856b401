//! A look and what it found, to be repeated between passes.

use super::Workload;
use super::sight::{Access, Focus, Sight, WorkloadError};

pub struct Lookout {
    pub access: Access,
    pub focus: Focus,
    pub seen: Result<Sight, WorkloadError>,
}

impl Lookout {
    pub async fn differs(&self, workload: &Workload) -> bool {
        workload.look(&self.access, &self.focus).await != self.seen
    }
}
