//! What `status.backup` says of a continuous backup. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use crate::api::backup::{RestorableRange, STATUS_PERIOD};
use crate::api::reading::time_from_second;

/// How many ranges status lists.
const MAX_RANGES: usize = 10;

/// Returns the ranges for status. Those that it has stay, if they differ only in that the last has grown a little.
pub fn restorable(
    ranges: &[[Timestamp; 2]],
    reported: Option<&Vec<RestorableRange>>,
) -> Vec<RestorableRange> {
    let whole_seconds = |[from, until]: &[Timestamp; 2]| RestorableRange {
        from: Time(time_from_second(from.as_second())),
        until: Time(time_from_second(until.as_second())),
    };
    let newest = &ranges[ranges.len().saturating_sub(MAX_RANGES)..];
    let mut ranges: Vec<_> = newest.iter().map(whole_seconds).collect();
    if let (Some(new), Some(old)) = (ranges.last_mut(), reported.and_then(|all| all.last()))
        && new.from == old.from
        && new.until.0.duration_since(old.until.0).unsigned_abs() < STATUS_PERIOD / 2
    {
        new.until = old.until.clone();
    }
    ranges
}

pub fn gap_warning(ranges: &[RestorableRange]) -> Option<String> {
    let [before, after] = ranges.last_chunk()?;
    Some(format!(
        "The continuous backup has a gap: no moment between {} and {} can be restored.",
        before.until.0, after.from.0
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_follows_the_last_range_coarsely_and_a_gap_at_once() {
        let status = |ranges: &[[i64; 2]], reported| {
            let ranges: Vec<_> = ranges.iter().map(|one| one.map(time_from_second)).collect();
            restorable(&ranges, reported)
        };
        let first = status(&[[0, 10]], None);
        assert_eq!(gap_warning(&first), None);
        assert_eq!(status(&[[0, 100]], Some(&first)), first);
        assert_ne!(status(&[[0, 310]], Some(&first)), first);
        let warning = gap_warning(&status(&[[0, 20], [30, 31]], Some(&first))).unwrap();
        assert!(warning.contains("00:00:20Z and 1970-01-01T00:00:30Z"));
    }
}
