//! HDFS's default: the writer's node, then two nodes of one other rack. Stripes are spread evenly over the racks.

use stacksim_core::{
    config::{ConfigError, Policy},
    random::Stream,
};

use super::{Placement, Wanted};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct RackAware {}

impl Policy<dyn Placement> for RackAware {
    fn build(self, (): ()) -> Result<Box<dyn Placement>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl Placement for RackAware {
    fn choose(&mut self, wanted: &Wanted<'_>, random: &mut Stream) -> Option<u16> {
        let rack = |node: u16| node % wanted.racks;
        let holders_in_rack_of =
            |node: u16| wanted.holders.iter().filter(|&&holder| rack(holder) == rack(node)).count();
        let preferred = match *wanted.holders {
            [] => wanted.writer.filter(|&writer| wanted.allows(writer)),
            _ if wanted.racks == 1 => None,
            _ if wanted.is_striped => {
                wanted.pick(random, |node| holders_in_rack_of(node) <= wanted.holders.len() / usize::from(wanted.racks))
            }
            [first, second] if rack(first) != rack(second) => wanted.pick(random, |node| rack(node) == rack(second)),
            [_] | [_, _] => wanted.pick(random, |node| holders_in_rack_of(node) == 0),
            _ => None,
        };
        preferred.or_else(|| wanted.pick(random, |_| true))
    }
}
