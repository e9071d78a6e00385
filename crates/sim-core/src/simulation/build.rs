//! Makes the instances of a planned stack, bottom-up.

use crate::{
    Bytes, Chains, Interface, Layer, Port, Shape, StackPlan,
    config::{ConfigError, Notes, Site},
    kernel::{Hardware, Wiring},
    plan::{LayerPlan, Spread},
};

/// Parallel lists with an entry for each instance, children before their parents.
#[derive(Default)]
pub(super) struct Instances {
    pub layers: Vec<Box<dyn Layer>>,
    pub wiring: Vec<Wiring>,
    pub paths: Vec<String>,
    pub chains: Chains,
    pub notes: Notes,
    /// By layer, the instances so far.
    pub counts: Vec<u32>,
    spreads: Vec<Spread>,
}

impl Instances {
    pub fn build(plan: &StackPlan<'_>, seed: u64, notes: Notes) -> Result<Self, ConfigError> {
        let (counts, spreads) = (vec![0; plan.layers.len()], plan.spreads(LayerPlan::built));
        let mut instances = Self { notes, counts, spreads, ..Self::default() };
        instances.add(plan, seed, 0, ("", 0))?;
        Ok(instances)
    }

    pub fn hardware(&self, plan: &StackPlan<'_>) -> Hardware {
        let end =
            |wiring: &Wiring| wiring.place.client.unwrap_or(wiring.place.machine(wiring.place.nodes as u16 - 1)) + 1;
        let mut hardware = Hardware::new(&plan.machine, self.wiring.iter().map(end).max().unwrap_or(1));
        let nodes = Vec::from_iter(plan.layers.iter().map(|layer| layer.built().nodes()));
        // The lowest cluster has the last word on a link.
        for wiring in self.wiring.iter().rev() {
            nodes[wiring.layer as usize].inspect(|nodes| hardware.connect(&wiring.place, nodes));
        }
        hardware
    }

    /// `place` names the branches taken at fan-out layers alone, so a new layer moves no other's random stream.
    fn add(
        &mut self,
        plan: &StackPlan<'_>,
        seed: u64,
        index: usize,
        (place, first_machine): (&str, u32),
    ) -> Result<(Port, Shape), ConfigError> {
        let (layer, spread) = (&plan.layers[index], self.spreads[index]);
        let mut children = Vec::new();
        if let Some(below) = layer.below {
            let fan_out = layer.built().fan_out();
            for branch in 0..fan_out {
                let place = if fan_out > 1 { format!("{place}{}[{branch}]/", layer.name) } else { place.to_owned() };
                children.push(self.add(plan, seed, below, (&place, spread.first_of_branch(first_machine, branch)))?);
            }
        }
        let mut sides = Vec::new();
        let copies = layer.built().side_layout().1;
        for (&(key, top), copy) in layer.sides.iter().flat_map(|side| (0..copies).map(move |copy| (side, copy))) {
            let place = if copies > 1 { format!("{place}{}[{copy}]/", layer.name) } else { place.to_owned() };
            let (port, shape) =
                self.add(plan, seed, top, (&place, spread.place(first_machine).machine(copy as u16)))?;
            self.wiring[port.0 as usize].is_side_stack = true;
            sides.push((key, port, shape));
        }
        let path = format!("{place}{}", layer.name);
        let mut site = Site {
            interface: layer.takes,
            children: &children,
            sides: &sides,
            policies: &plan.registry.policies,
            chains: &mut self.chains,
            layer: index,
            number: self.counts[index],
            path: &path,
            seed,
            miniature: layer.miniature,
            notes: &mut self.notes,
        };
        let built = layer.built().build(&mut site).map_err(|error| error.within(&["layers", &layer.name]))?;
        if let Some(room_bytes) =
            built.shape.capacity_bytes.filter(|&bytes| bytes < layer.demand.stored_bytes && layer.miniature.is_none())
        {
            let [stored, room] = [layer.demand.stored_bytes, room_bytes].map(Bytes);
            let message = format!(
                "it holds {room}, and its part of the rows that the store begins with takes {stored}: raise its capacity, or lower `keys`"
            );
            return Err(ConfigError::new(&layer.name, message).within(&["layers"]));
        }
        let below = children.iter().map(|child| child.0.0).chain(sides.iter().map(|side| side.1.0)).collect();
        self.wiring.push(Wiring {
            layer: index as u32,
            shape: built.shape,
            below,
            is_side_stack: false,
            place: spread.place(first_machine),
            has_failed: false,
            has_stopped: false,
            settles: Default::default(),
            takes: layer.takes,
            usual_end: built.shape.capacity_bytes.filter(|_| layer.takes == Interface::Block).unwrap_or(u64::MAX),
        });
        self.layers.push(built.layer);
        self.paths.push(path);
        self.counts[index] += 1;
        Ok((Port(self.layers.len() as u32 - 1), built.shape))
    }
}
