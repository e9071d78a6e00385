//! Cause chains: why a request exists, layer by layer, interned to small integers.

use rustc_hash::FxHashMap;

/// The causes of a request from top to bottom, such as `wal`, `replica`, `cleaning`.
///
/// A chain also says whether its work belongs to the warm-up. The ledger leaves such work out whenever it happens, so
/// data that the warm-up left dirty is not charged to the measured requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Chain(u32);

impl Chain {
    /// No cause but the user's own request. Also the root for work that a layer starts by itself.
    pub const USER: Self = Self(0);
    /// Data that was there before the run.
    pub const PRE_EXISTING: Self = Self(2);
    /// [`Chain::to_bits`] is below two to this power.
    pub const BITS: u32 = 24;

    /// Whether the work belongs to the warm-up.
    pub fn is_warm_up(self) -> bool {
        self.0 & 1 == 1
    }

    /// The same causes, in or out of the warm-up. Work that moves old data belongs to the phase that forced the move.
    pub fn in_phase(self, is_warm_up: bool) -> Self {
        Self(self.0 & !1 | u32::from(is_warm_up))
    }

    /// For packing into a per-page table.
    pub fn to_bits(self) -> u32 {
        self.0
    }

    /// Undoes [`Chain::to_bits`].
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    pub(crate) fn index(self) -> usize {
        (self.0 >> 1) as usize
    }

    pub(crate) fn from_index(index: usize) -> Self {
        Self((index as u32) << 1)
    }
}

/// One reason for work, belonging to one layer or to the workload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cause(u32);

/// The layer that a cause belongs to; `None` for the workload.
type Owner = Option<usize>;

struct Link {
    parent: Chain,
    cause: Cause,
    first_cause: Cause,
    /// The chain that each cause makes of this one, where that has been asked.
    extended: Vec<Option<Chain>>,
}

/// The table of all causes and chains of a run.
pub struct Chains {
    causes: Vec<(Owner, String)>,
    cause_by_name: FxHashMap<(Owner, String), Cause>,
    links: Vec<Link>,
}

const USER_CAUSE: Cause = Cause(0);

impl Default for Chains {
    fn default() -> Self {
        let root = Link { parent: Chain::USER, cause: USER_CAUSE, first_cause: USER_CAUSE, extended: Vec::new() };
        let mut chains = Self { causes: Vec::new(), cause_by_name: FxHashMap::default(), links: vec![root] };
        chains.cause(None, "user");
        chains.activity("pre-existing");
        chains
    }
}

impl Chains {
    /// The chain of a workload's request that has this activity.
    pub fn activity(&mut self, name: &str) -> Chain {
        match self.cause(None, name) {
            USER_CAUSE => Chain::USER,
            cause => self.extend(Chain::USER, cause),
        }
    }

    /// The first cause of a chain, or `user`.
    pub fn activity_name(&self, chain: Chain) -> &str {
        self.cause_name(self.activity_index(chain))
    }

    pub(crate) fn cause(&mut self, owner: Owner, name: &str) -> Cause {
        *self.cause_by_name.entry((owner, name.to_owned())).or_insert_with(|| {
            self.causes.push((owner, name.to_owned()));
            Cause(self.causes.len() as u32 - 1)
        })
    }

    /// Appends `cause`, in place of an earlier one of the same layer.
    #[inline]
    pub(crate) fn extend(&mut self, chain: Chain, cause: Cause) -> Chain {
        let known = self.links[chain.index()].extended.get(cause.0 as usize).copied().flatten();
        known.unwrap_or_else(|| self.intern(chain.in_phase(false), cause)).in_phase(chain.is_warm_up())
    }

    #[cold]
    fn intern(&mut self, chain: Chain, cause: Cause) -> Chain {
        let owner = self.causes[cause.0 as usize].0;
        let replaced = self.path(chain).find(|link| self.causes[link.cause.0 as usize].0 == owner);
        let extended = if let Some(before) = replaced.map(|link| link.parent) {
            self.extend(before, cause)
        } else {
            let first_cause = if chain == Chain::USER { cause } else { self.links[chain.index()].first_cause };
            self.links.push(Link { parent: chain, cause, first_cause, extended: Vec::new() });
            Chain::from_index(self.links.len() - 1)
        };
        *crate::grow_to(&mut self.links[chain.index()].extended, cause.0 as usize) = Some(extended);
        extended
    }

    /// The links of a chain from bottom to top.
    fn path(&self, chain: Chain) -> impl Iterator<Item = &Link> {
        std::iter::successors(Some(chain.index()), |&index| Some(self.links[index].parent.index()))
            .take_while(|&index| index != 0)
            .map(|index| &self.links[index])
    }

    pub(crate) fn activity_index(&self, chain: Chain) -> usize {
        self.links[chain.index()].first_cause.0 as usize
    }

    pub(crate) fn cause_name(&self, index: usize) -> &str {
        &self.causes[index].1
    }

    /// The reason that `layer` added to the chain, or `forwarded`.
    pub(crate) fn own_cause_name(&self, chain: Chain, layer: usize) -> &str {
        let mut causes = self.path(chain).map(|link| &self.causes[link.cause.0 as usize]);
        causes.find(|(owner, _)| *owner == Some(layer)).map_or("forwarded", |(_, name)| name)
    }

    /// The causes from top to bottom.
    pub fn names(&self, chain: Chain) -> Vec<String> {
        let mut names: Vec<_> =
            self.path(chain).map(|link| self.cause_name(link.cause.0 as usize).to_owned()).collect();
        names.reverse();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_replaces_its_own_earlier_cause() {
        let mut chains = Chains::default();
        let (replica, gc, levelling) =
            (chains.cause(Some(0), "replica"), chains.cause(Some(1), "gc"), chains.cause(Some(1), "wear"));
        let mut chain = chains.activity("wal");
        for cause in [replica, gc, gc, levelling] {
            chain = chains.extend(chain, cause);
        }
        assert_eq!(chains.names(chain), ["wal", "replica", "wear"]);
        assert_eq!(chains.activity_name(chain), "wal");
        assert_eq!([0, 1, 2].map(|layer| chains.own_cause_name(chain, layer)), ["replica", "wear", "forwarded"]);
    }

    #[test]
    fn the_warm_up_mark_survives_a_new_cause() {
        let mut chains = Chains::default();
        let gc = chains.cause(Some(0), "gc");
        let (warm, measured) =
            (chains.extend(Chain::PRE_EXISTING.in_phase(true), gc), chains.extend(Chain::PRE_EXISTING, gc));
        assert!(warm.is_warm_up() && !measured.is_warm_up());
        assert_eq!(chains.names(warm), ["pre-existing", "gc"]);
    }
}
