//! Measures how sequential the reads are that pass.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Context, Demand, Findings, Interface, Layer, Op, Port, Request, RequestId,
    config::{Built, ConfigError, Model, Site, require_within},
};

use crate::shared::{Unit, length};

/// Changes nothing, and reports each activity's layout score: the share of the blocks that it reads that directly follow
/// the block read before.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct LayoutScore {
    /// The size of a block. The default is ext4's.
    block: Bytes,
}

impl Default for LayoutScore {
    fn default() -> Self {
        Self { block: Bytes::kib(4) }
    }
}

impl Model for LayoutScore {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("block", self.block, Bytes(1)..=Bytes::gib(1))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (port, shape) = site.children()[0];
        let meter = Meter { port, block: Unit::new(self.block.0), next_block: None, counts: IndexMap::new() };
        Ok(Built::new(meter, shape.passed_through()))
    }
}

struct Meter {
    port: Port,
    block: Unit,
    next_block: Option<u64>,
    /// By activity, the blocks read and the jumps.
    counts: IndexMap<String, (u64, u64)>,
}

impl Layer for Meter {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let blocks = self.block.touched(request.offset, request.length);
        if request.op == Op::Read && !blocks.is_empty() && ctx.counts(request.chain) {
            let is_jump = self.next_block.replace(blocks.end) != Some(blocks.start);
            let counts = self.counts.entry(ctx.chains().activity_name(request.chain).to_owned()).or_default();
            *counts = (counts.0 + length(&blocks), counts.1 + u64::from(is_jump));
        }
        ctx.forward(self.port, id, request);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        for (activity, &(blocks, jumps)) in &self.counts {
            findings.smallest(&format!("score_{activity}"), 1.0 - jumps as f64 / blocks as f64);
        }
    }
}
