//! The changes that a continuous backup stores between snapshots. `docs/continuous-backup.md` describes the files.

mod files;
mod history;
mod locate;
mod read;
mod segment;
#[cfg(test)]
pub mod tests;

pub use files::{ChangeFile, MergeResult};
pub use history::{History, Point, Range};
pub use locate::Located;
pub use segment::{Segment, SegmentBuilder};
