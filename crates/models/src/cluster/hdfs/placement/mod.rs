//! The choice of which nodes hold a block.

mod rack_aware;
mod random;

use rand::RngExt;
use stacksim_core::{
    config::{PolicyFamily, Registry},
    random::Stream,
};

/// The next node that a block needs.
#[non_exhaustive]
pub struct Wanted<'a> {
    /// The nodes that have it so far, in order.
    pub holders: &'a [u16],
    /// The writer's node, if it is a new block.
    pub writer: Option<u16>,
    /// Whether each node holds a different part of it.
    pub is_striped: bool,
    /// By node, whether it is alive.
    pub is_alive: &'a [bool],
    /// Node `n` stands in rack `n % racks`.
    pub racks: u16,
}

impl Wanted<'_> {
    /// Whether a node can take the block.
    pub fn allows(&self, node: u16) -> bool {
        self.is_alive[usize::from(node)] && !self.holders.contains(&node)
    }

    /// A random node among those that can take the block and that `is_suited`.
    pub fn pick(&self, random: &mut Stream, is_suited: impl Fn(u16) -> bool) -> Option<u16> {
        let (nodes, fits) = (self.is_alive.len() as u16, |node: &u16| self.allows(*node) && is_suited(*node));
        // Drawing is quick in a large cluster, and listing is sure in a small one.
        (0..nodes.min(32)).map(|_| random.random_range(0..nodes)).find(fits).or_else(|| {
            let count = (0..nodes).filter(fits).count();
            (0..nodes).filter(fits).nth(random.random_range(0..count.max(1) as u32) as usize)
        })
    }
}

/// Chooses a block's nodes one at a time.
pub trait Placement {
    /// A node that [can take](Wanted::allows) the block, unless there is none.
    fn choose(&mut self, wanted: &Wanted<'_>, random: &mut Stream) -> Option<u16>;
}

impl PolicyFamily for dyn Placement {
    const NAME: &'static str = "placement policy";
    type Setup = ();
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn Placement, rack_aware::RackAware>("rack-aware");
    registry.add_policy::<dyn Placement, random::Random>("random");
}
