//! The cause chains that dirtied a band, and their shares of its cleaning.

use smallvec::SmallVec;
use stacksim_core::Chain;

pub(super) type Parts = SmallVec<[(Chain, u64); 1]>;

/// Chains of the warm-up stay apart from the others, so that the ledger leaves out exactly their share.
#[derive(Default)]
pub(super) struct Owners(Parts);

impl Owners {
    pub fn add(&mut self, chain: Chain, bytes: u64) {
        match self.0.iter_mut().find(|owner| owner.0 == chain) {
            Some(owner) => owner.1 += bytes,
            None => self.0.push((chain, bytes)),
        }
    }

    pub fn parts(&self) -> &[(Chain, u64)] {
        &self.0
    }
}

/// Divides exactly `bytes` in proportion to `weights`, which must not all be 0.
pub(super) fn share(bytes: u64, weights: &[(Chain, u64)]) -> impl Iterator<Item = (Chain, u64)> {
    let total: u128 = weights.iter().map(|part| u128::from(part.1)).sum();
    let (mut weight_so_far, mut given_bytes) = (0, 0);
    weights.iter().map(move |&(chain, weight)| {
        weight_so_far += u128::from(weight);
        let due_bytes = (u128::from(bytes) * weight_so_far / total) as u64;
        (chain, due_bytes - std::mem::replace(&mut given_bytes, due_bytes))
    })
}
