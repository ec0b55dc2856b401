//! SplitMix64. It is written out so that no update of a dependency changes what a seed means.

use std::ops::Range;

#[derive(Clone, Default)]
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn within(&mut self, range: Range<i64>) -> i64 {
        range.start + (self.next() % (range.end - range.start) as u64) as i64
    }

    /// Returns a time that is mostly below `usual`, and always below `longest`.
    pub fn delay(&mut self, usual: i64, longest: i64) -> i64 {
        let limit = if self.one_in(10) { longest } else { usual };
        self.within(1..limit)
    }

    /// Returns true once in so many calls, and never for zero.
    pub fn one_in(&mut self, times: u64) -> bool {
        times != 0 && self.next().is_multiple_of(times)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items
            .get(self.next() as usize % items.len().max(1))
            .cloned()
    }

    pub fn of<T: Copy, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.next() as usize % N]
    }

    pub fn weighted<T: Copy>(&mut self, items: &[(T, u64)]) -> T {
        let mut left = self.next() % items.iter().map(|item| item.1).sum::<u64>();
        for (item, weight) in items {
            if left < *weight {
                return *item;
            }
            left -= weight;
        }
        unreachable!("the draw is below the sum of the weights")
    }
}
