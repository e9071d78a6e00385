//! Portable random streams, and a shuffle that needs no memory.

use rand::SeedableRng;

/// A generator that gives the same numbers on every machine.
pub type Stream = rand_xoshiro::Xoshiro256PlusPlus;

/// The stream of whatever is called `path`. Adding another path does not change its draws.
pub fn stream(seed: u64, path: &str) -> Stream {
    Stream::seed_from_u64(path.bytes().fold(mix(seed), |hash, byte| mix(hash ^ u64::from(byte))))
}

/// Scatters the bits of `value`, one to one (the SplitMix64 step).
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// A shuffle of `0..count` that is computed, not stored: a Feistel network that is run again until it lands in range.
#[derive(Debug, Clone, Copy)]
pub struct Permutation {
    count: u64,
    half_bits: u32,
    keys: [u64; 4],
}

impl Permutation {
    /// The shuffle that `key` chooses.
    pub fn new(count: u64, key: u64) -> Self {
        let bits = u64::BITS - count.saturating_sub(1).leading_zeros();
        Self { count, half_bits: bits.div_ceil(2), keys: [0, 1, 2, 3].map(|round| mix(mix(key) ^ round)) }
    }

    /// Where `index` goes.
    pub fn forward(&self, index: u64) -> u64 {
        self.walk(index, |left, right| {
            self.keys.iter().fold((left, right), |(left, right), key| (right, left ^ self.round(right, *key)))
        })
    }

    /// What goes to `position`.
    pub fn backward(&self, position: u64) -> u64 {
        self.walk(position, |left, right| {
            self.keys.iter().rfold((left, right), |(left, right), key| (right ^ self.round(left, *key), left))
        })
    }

    fn mask(&self) -> u64 {
        (1 << self.half_bits) - 1
    }

    fn round(&self, half: u64, key: u64) -> u64 {
        mix(half ^ key) & self.mask()
    }

    fn walk(&self, mut value: u64, network: impl Fn(u64, u64) -> (u64, u64)) -> u64 {
        debug_assert!(value < self.count);
        loop {
            let (left, right) = network(value >> self.half_bits, value & self.mask());
            value = left << self.half_bits | right;
            if value < self.count {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permutation_visits_every_index_once_and_can_be_undone() {
        for count in [1, 2, 3, 64, 1000] {
            let shuffle = Permutation::new(count, 7);
            let mut positions: Vec<_> = (0..count).map(|index| shuffle.forward(index)).collect();
            assert!(positions.iter().enumerate().all(|(index, &position)| shuffle.backward(position) == index as u64));
            assert!(count < 64 || !positions.is_sorted());
            positions.sort_unstable();
            assert!(positions.into_iter().eq(0..count));
        }
    }
}
