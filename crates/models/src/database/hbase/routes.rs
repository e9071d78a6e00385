//! Which region holds a key.

/// A key's first bits narrow the search, as a rule to one region, so that it takes no longer in a large cluster.
const PREFIX_BITS: u32 = 12;

#[inline(always)]
fn prefix_of(key: u64) -> usize {
    (key >> (u64::BITS - PREFIX_BITS)) as usize
}

pub(super) struct Routes {
    /// Each region's first key and index, in order of key.
    starts: Vec<(u64, usize)>,
    /// For each prefix, how many of those keys have a lower one.
    below_prefix: Box<[u32; (1 << PREFIX_BITS) + 1]>,
}

impl Routes {
    pub fn new() -> Self {
        Self { starts: Vec::new(), below_prefix: Box::new([0; _]) }
    }

    pub fn starts(&self) -> &[(u64, usize)] {
        &self.starts
    }

    pub fn add(&mut self, first_key: u64, region: usize) {
        self.starts.insert(self.starts.partition_point(|start| start.0 < first_key), (first_key, region));
        self.below_prefix[prefix_of(first_key) + 1..].iter_mut().for_each(|count| *count += 1);
    }

    /// Some region must begin at or before `key`.
    #[inline]
    pub fn region_of(&self, key: u64) -> usize {
        let [low, high] = [0, 1].map(|next| self.below_prefix[prefix_of(key) + next] as usize);
        self.starts[low + self.starts[low..high].partition_point(|start| start.0 <= key) - 1].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_to_the_last_region_that_begins_at_or_before_it() {
        let mut routes = Routes::new();
        [0, 1 << 63, 10, u64::MAX, 1 << 52].into_iter().zip(0..).for_each(|(key, region)| routes.add(key, region));
        let keys = [0, 9, 10, (1 << 52) - 1, 1 << 52, (1 << 63) - 1, 1 << 63, u64::MAX - 1, u64::MAX];
        assert_eq!(keys.map(|key| routes.region_of(key)), [0, 0, 2, 2, 4, 4, 1, 1, 3]);
    }
}
