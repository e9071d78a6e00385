//! Which OSDs hold an object. As in CRUSH, that is computed, and a new machine takes over only its own share.

use rustc_hash::FxHashMap;
use stacksim_core::random::mix;

use super::Ceph;

pub(super) struct Placement {
    salt: u64,
    /// Each group's OSDs, primary first, once it has been used.
    groups: FxHashMap<u64, Vec<u32>>,
}

impl Placement {
    pub fn new(salt: u64) -> Self {
        Self { salt, groups: FxHashMap::default() }
    }

    /// Every machine, and then every OSD of the winners, draws a straw for the group. The longest win.
    pub fn osds(&mut self, config: &Ceph, object: u64) -> &[u32] {
        let group = mix(object ^ self.salt) % u64::from(config.placement_groups);
        self.groups.entry(group).or_insert_with(|| {
            let straw = |level: u64, item: u32| mix(mix(self.salt ^ group) ^ (level << 32 | u64::from(item)));
            let mut nodes = Vec::from_iter(0..config.nodes);
            nodes.sort_by_cached_key(|&node| straw(0, node));
            let osd = |node: u32| {
                (node * config.osds_per_node..(node + 1) * config.osds_per_node).max_by_key(|&osd| straw(1, osd))
            };
            nodes.into_iter().rev().take(config.replicas as usize).filter_map(osd).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eleventh_machine_takes_an_eleventh_of_the_copies_and_moves_no_other() {
        let [before, after] = [10, 11].map(|nodes| {
            let (config, mut placement) =
                (Ceph { nodes, placement_groups: 1 << 20, ..Ceph::default() }, Placement::new(1));
            Vec::from_iter((0..11_000).map(|object| placement.osds(&config, object).to_vec()))
        });
        let moved = before.iter().zip(&after).flat_map(|(old, new)| new.iter().filter(|osd| !old.contains(osd)));
        let moved = Vec::from_iter(moved.copied());
        assert!(moved.iter().all(|&osd| osd == 10) && (2850..3150).contains(&moved.len()));
    }
}
