//! Whole files, dealt out to a machine's disks in turn.

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Class, Completion, Context, Demand, Flags, Interface, Layer, ObjectId, Op, Port, Reply, Request, RequestId, Shape,
    config::{Built, ConfigError, Model, OneOrMany, SideStack, Site, require, require_within},
};

use super::combined_log::CombinedLog;

/// A machine's disks, each with a file system of its own. New files go to them in turn, as in an HDFS DataNode.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Volumes {
    /// The disks. The default is an estimate of a storage server's.
    count: u32,
    /// Whether the first disk is set aside for logs, which are then interleaved there in one stream.
    combined_logging: bool,
    /// The layers, top to bottom, of another device that takes the logs, from its file system down, such as
    /// `["log-fs", "ssd"]`. To HDFS it is the node's SSD storage.
    logs: OneOrMany,
}

impl Default for Volumes {
    fn default() -> Self {
        Self { count: 12, combined_logging: false, logs: OneOrMany::default() }
    }
}

impl Model for Volumes {
    const TAKES: &'static [Interface] = &[Interface::File];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("count", self.count, 1..=10_000)?;
        require(
            !self.combined_logging || self.count > 1 || !self.logs.0.is_empty(),
            "combined_logging",
            "sets one disk aside, so `count` must be at least 2",
        )
    }

    fn fan_out(&self) -> u32 {
        self.count
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("logs", &self.logs)
    }

    fn side_layout(&self) -> (Interface, u32) {
        (Interface::File, 1)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (mut disks, shape): (Vec<_>, _) =
            (site.children().iter().map(|child| child.0).collect(), site.children()[0].1);
        let log_device = site.side("logs").map(|side| side.0);
        let has_room = log_device.is_some() || disks.len() > 1;
        let log = (self.combined_logging && has_room)
            .then(|| CombinedLog::new(log_device.unwrap_or_else(|| disks.remove(0))));
        let shape = Shape {
            capacity_bytes: shape.capacity_bytes.map(|bytes| bytes.saturating_mul(self.count.into())),
            lanes: 0,
            queue_depth: shape.queue_depth.saturating_mul(self.count.into()),
            disks: self.count,
            zone_bytes: None,
            stripe_bytes: None,
            commit_interval: shape.commit_interval,
            journals_data: shape.journals_data,
        };
        Ok(Built::new(VolumesLayer { disks, next_disk: 0, homes: FxHashMap::default(), log_device, log }, shape))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Disk(Port),
    CombinedLog,
    /// A directory exists on every disk.
    Everywhere,
}

struct VolumesLayer {
    /// Without the one for logs.
    disks: Vec<Port>,
    next_disk: usize,
    homes: FxHashMap<ObjectId, Home>,
    log_device: Option<Port>,
    log: Option<CombinedLog>,
}

impl VolumesLayer {
    #[inline]
    fn home(&mut self, ctx: &mut Context<'_>, id: ObjectId) -> Home {
        self.homes.get(&id).copied().unwrap_or_else(|| self.choose_home(ctx, id, true))
    }

    fn choose_home(&mut self, ctx: &mut Context<'_>, id: ObjectId, may_lie_apart: bool) -> Home {
        let of_logs = self.log.as_ref().map(|_| Home::CombinedLog).or(self.log_device.map(Home::Disk));
        let of_logs = of_logs.filter(|&home| may_lie_apart && !self.has_failed(ctx, home));
        let object = ctx.objects().get(id).map(|object| {
            (object.is_directory, object.class == Class::Log && object.initial_bytes.is_none(), object.companion)
        });
        let home = match (object, of_logs) {
            (Some((true, ..)), _) => return Home::Everywhere,
            (Some((_, _, Some(companion))), _) => self.home(ctx, companion),
            (Some((_, true, _)), Some(of_logs)) => of_logs,
            _ => {
                let mut turns = (self.next_disk..self.disks.len()).chain(0..self.next_disk);
                let disk = turns.find(|&disk| !ctx.has_failed(self.disks[disk])).unwrap_or(0);
                self.next_disk = (disk + 1) % self.disks.len();
                Home::Disk(self.disks[disk])
            }
        };
        self.homes.insert(id, home);
        home
    }

    fn send(&mut self, ctx: &mut Context<'_>, home: Home, id: RequestId, request: Request) {
        match (home, &mut self.log) {
            (Home::Disk(port), _) => ctx.send(port, request, Reply::PartOf(id)),
            (Home::CombinedLog, Some(log)) => log.serve(ctx, id, request),
            _ => {
                for &port in &self.disks {
                    if !ctx.has_failed(port) {
                        ctx.send(port, request, Reply::PartOf(id));
                    }
                }
            }
        }
    }

    fn has_failed(&self, ctx: &Context<'_>, home: Home) -> bool {
        match (home, &self.log) {
            (Home::Disk(port), _) => ctx.has_failed(port),
            (Home::CombinedLog, Some(log)) => ctx.has_failed(log.port),
            _ => false,
        }
    }

    /// Deletes a file that `request` does away with, and that lies elsewhere than its target.
    fn remove(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, file: ObjectId) {
        if let Some(home) = self.homes.remove(&file).filter(|&home| !self.has_failed(ctx, home)) {
            self.send(ctx, home, id, Request::new(Op::Delete, 0, 0, request.chain).on(file));
        }
    }
}

impl Layer for VolumesLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, mut request: Request) {
        let target = request.object();
        match request.op {
            Op::Create if self.homes.get(&target).is_some_and(|&home| self.has_failed(ctx, home)) => {
                self.remove(ctx, id, &request, target)
            }
            Op::Create if request.flags.contains(Flags::ON_DISK) && !self.homes.contains_key(&target) => {
                self.choose_home(ctx, target, false);
            }
            Op::Clone => {
                // A clone shares its source's file system.
                let source_home = self.home(ctx, request.source());
                if self.homes.get(&target) != Some(&source_home) {
                    self.remove(ctx, id, &request, target);
                }
                self.homes.insert(target, source_home);
            }
            Op::Rename => {
                if let Some(replaced) = request.removed_object().filter(|replaced| self.homes.contains_key(replaced)) {
                    self.remove(ctx, id, &request, replaced);
                    request.argument = stacksim_core::Argument::None;
                }
            }
            _ => {}
        }
        let home = self.home(ctx, target);
        if request.op == Op::Delete {
            self.homes.remove(&target);
        }
        if let Home::Disk(port) = home {
            return ctx.forward(port, id, request);
        }
        self.send(ctx, home, id, request);
        ctx.complete(id);
    }

    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, origin: u16) {
        if let Home::Disk(port) = self.home(ctx, file) {
            ctx.occupy(port, file, origin);
        }
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, deleted_segment: Completion) {
        ctx.objects().remove(deleted_segment.request.object());
    }
}
