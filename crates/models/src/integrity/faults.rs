//! Makes single blocks go wrong.

use rangemap::RangeSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Context, Demand, Findings, Interface, Layer, Miniature, Op, Port, Reply, Request, RequestId, Shrinking,
    Status, Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

use super::{Address, addresses, replaced_by};

/// Damages the first blocks that are read or written after a set time, on chosen instances, and passes all else on. A
/// damaged block stays so until it is written again.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Faults {
    /// `corrupt`: a read gives wrong data, and no error. `read-error`: a read fails. `write-error`: one write fails.
    kind: Kind,
    /// The blocks that go wrong on each of those instances.
    count: u64,
    /// The earliest time for a fault, counted from the start of the run, or in the long run of measuring.
    at: Time,
    /// The instances of this layer that have faults, counted from 0: the nodes or disks, if it stands below several.
    #[schemars(extend("x-unit" = "list of counts"))]
    instances: Vec<u32>,
    /// The size of a block. The default is that of Ganesan et al.
    block: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Corrupt,
    ReadError,
    WriteError,
}

impl Default for Faults {
    fn default() -> Self {
        Self { kind: Kind::Corrupt, count: 1, at: Time::ZERO, instances: vec![0], block: Bytes::kib(4) }
    }
}

impl Model for Faults {
    const TAKES: &'static [Interface] = &[Interface::File, Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("count", self.count, 0..=10_000_000)?;
        require_within("block", self.block, Bytes(1)..=Bytes::gib(1))
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.at = miniature.period(self.at);
        Shrinking::Done
    }

    fn event_time(&self) -> Option<Time> {
        (self.count > 0).then_some(self.at)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (port, shape) = site.children()[0];
        let planned = if self.instances.contains(&site.number()) { self.count } else { 0 };
        let injector = Injector { config: self.clone(), port, planned, injected: 0, damaged: RangeSet::new(), hits: 0 };
        Ok(Built::new(injector, shape.passed_through()))
    }
}

struct Injector {
    config: Faults,
    port: Port,
    planned: u64,
    injected: u64,
    damaged: RangeSet<Address>,
    hits: u64,
}

impl Injector {
    fn status_of(&mut self, is_due: bool, request: &Request) -> Status {
        let (kind, bytes) = (self.config.kind, addresses(request.target, request.offset..request.end()));
        let is_hit = request.op == Op::Read && !bytes.is_empty() && self.damaged.overlaps(&bytes);
        let is_exposed = request.op == if kind == Kind::WriteError { Op::Write } else { Op::Read };
        let is_new = is_exposed && !is_hit && !bytes.is_empty() && self.injected < self.planned && is_due;
        if is_new && kind != Kind::WriteError {
            let end = (request.offset + 1).next_multiple_of(self.config.block.0).min(request.end());
            self.damaged.insert(addresses(request.target, request.offset..end));
        }
        replaced_by(request).into_iter().for_each(|replaced| self.damaged.remove(replaced));
        self.injected += u64::from(is_new);
        self.hits += u64::from(is_new || is_hit);
        match kind {
            _ if !is_new && !is_hit => Status::Ok,
            Kind::Corrupt => Status::Corrupt,
            Kind::ReadError | Kind::WriteError => Status::IoError,
        }
    }
}

impl Layer for Injector {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let is_due = ctx.start().is_some_and(|start| ctx.now() >= start + self.config.at);
        match self.status_of(is_due, &request) {
            Status::Ok => ctx.forward(self.port, id, request),
            status => {
                if status == Status::Corrupt {
                    ctx.send(self.port, request, Reply::PartOf(id));
                }
                ctx.complete_with(id, status);
            }
        }
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add_unscaled("injected_faults", self.injected);
        findings.add_unscaled("faulty_requests", self.hits);
        if let Some(absent) = self.config.instances.iter().find(|&&number| u64::from(number) >= findings.instances) {
            let (layer, count) = (findings.layer, findings.instances);
            findings.warn(format!("{layer} has no instance {absent}, so that got no fault. Its {count} count from 0."));
        }
        if self.injected < self.planned {
            findings.warn(format!(
                "{} injected fewer faults than its `count`, since too few requests of their kind came after `at`.",
                findings.layer
            ));
        }
    }
}
