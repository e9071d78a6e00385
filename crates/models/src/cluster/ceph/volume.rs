//! Turns a volume's requests into those of its objects' primaries and replicas, and scrubs them.

use rand::Rng;
use rustc_hash::FxHashMap;
use stacksim_core::{
    Abort, Bytes, Cause, Chain, Context, CpuCost, Findings, Flags, Object, ObjectId, Op, Peer, Port, Request, Time,
    config::Site,
};

use super::{Ceph, placement::Placement};
use crate::shared::{JobId, Planner, Script, Step, Unit, length, overlap};

/// The numbers of the image's objects have this bit.
const IMAGE: u64 = 1 << 62;
/// The objects of one request that are under way at once (rbd_concurrent_management_ops).
const CONCURRENT_OBJECTS: usize = 10;
/// Each object that a request touches takes memory.
const MAX_OBJECTS_PER_REQUEST: u64 = 10_000_000;

struct Stored {
    file: ObjectId,
    /// The job that copies it from the image.
    copy: JobId,
}

pub(super) struct Volume {
    config: Ceph,
    ports: Vec<Port>,
    placement: Placement,
    cpu: CpuCost,
    has_noticed_failure: bool,
    /// By number, those that have been used.
    objects: FxHashMap<u64, Stored>,
    object_count: u64,
    usable: Option<Bytes>,
    /// The next object to scrub, counting the image's first.
    next_to_scrub: u64,
    scrub_begins: Option<Time>,
    replica_cause: Cause,
    copy_cause: Cause,
    scrub_cause: Cause,
    network_bytes: u64,
    copied_objects: u64,
}

impl Volume {
    pub fn new(config: &Ceph, site: &mut Site<'_>, size: Bytes, usable: Option<Bytes>) -> Self {
        Self {
            config: config.clone(),
            ports: site.children().iter().map(|child| child.0).collect(),
            placement: Placement::new(site.random_stream().next_u64()),
            cpu: CpuCost::new(config.op_time, config.cpu_rate),
            has_noticed_failure: false,
            objects: FxHashMap::default(),
            object_count: size.0.div_ceil(config.object_size.0),
            usable,
            next_to_scrub: 0,
            scrub_begins: None,
            replica_cause: site.cause("replica"),
            copy_cause: site.cause("copy-up"),
            scrub_cause: site.cause("scrub"),
            network_bytes: 0,
            copied_objects: 0,
        }
    }

    fn image_objects(&self) -> u64 {
        self.config.image_size.map_or(0, |size| size.0 / self.config.object_size.0)
    }

    /// The object of the image that stands in for one of a clone that has not been written.
    fn original(&self, object: u64) -> Option<u64> {
        let place = object.checked_rem(self.image_objects())?;
        (object < IMAGE && !self.objects.contains_key(&object)).then_some(IMAGE | place)
    }

    /// An object's file, which has the same id on each of its OSDs. Unless `copy` makes it, it was there before the run.
    fn stored(&mut self, ctx: &mut Context<'_>, object: u64, copy: Option<JobId>) -> &Stored {
        self.objects.entry(object).or_insert_with(|| {
            let mut file = Object::file(ObjectId::ROOT, format!("rbd_data.{object:016x}"));
            file.initial_bytes = copy.is_none().then_some(self.config.object_size.0);
            Stored { file: ctx.objects().add(file), copy: copy.unwrap_or(0) }
        })
    }

    /// An object's OSDs, primary first. Those that are known to have stopped are left out, unless all have.
    fn osds(&mut self, ctx: &Context<'_>, object: u64) -> Vec<u32> {
        let mut osds = self.placement.osds(&self.config, object).to_vec();
        if osds.len() > 1 && self.has_noticed_failure {
            osds.retain(|&osd| !ctx.has_stopped(self.ports[osd as usize]));
        }
        osds
    }

    fn node(&self, osd: u32) -> u16 {
        (osd / self.config.osds_per_node) as u16
    }

    fn work(&self, osd: u32, bytes: u64) -> Step {
        Step::Compute(self.node(osd), self.cpu.of(bytes))
    }

    /// Takes `bytes` from one OSD to another. `None` is the client.
    fn trip(&mut self, ctx: &Context<'_>, ends: [Option<u32>; 2], bytes: u64, chain: Chain) -> Step {
        self.network_bytes += if ctx.counts(chain) { bytes } else { 0 };
        Step::Transfer(ends.map(|osd| osd.map_or(Peer::Client, |osd| Peer::Node(self.node(osd)))), bytes)
    }

    fn read(&mut self, ctx: &mut Context<'_>, object: u64, read: Request) -> Vec<Step> {
        let object = self.original(object).unwrap_or(object);
        let (primary, &Stored { file, copy }) = (self.osds(ctx, object)[0], self.stored(ctx, object, None));
        vec![
            self.trip(ctx, [None, Some(primary)], 0, read.chain),
            Step::After(copy),
            self.work(primary, read.length),
            Step::Send(self.ports[primary as usize], read.on(file)),
            self.trip(ctx, [Some(primary), None], read.length, read.chain),
        ]
    }

    /// The primary passes a change on to the replicas, and answers once all have made it.
    fn change(&mut self, ctx: &mut Context<'_>, object: u64, changes: &[Request], copy: Option<JobId>) -> Vec<Step> {
        let (osds, &Stored { file, copy }) = (self.osds(ctx, object), self.stored(ctx, object, copy));
        let (primary, bytes, chain) =
            (Some(osds[0]), changes.iter().map(|change| change.length).sum(), changes[0].chain);
        let mut branches = Vec::new();
        for (place, &osd) in osds.iter().enumerate() {
            let mut branch = Vec::new();
            if place > 0 {
                branch = vec![self.trip(ctx, [primary, Some(osd)], bytes, chain), self.work(osd, bytes)];
            }
            for mut change in changes.iter().map(|change| change.on(file).with(Flags::FUA)) {
                change.chain = if place > 0 { ctx.because(change.chain, self.replica_cause) } else { change.chain };
                branch.push(Step::Send(self.ports[osd as usize], change));
            }
            branch.extend((place > 0).then(|| self.trip(ctx, [Some(osd), primary], 0, chain)));
            branches.push(branch);
        }
        vec![
            self.trip(ctx, [None, primary], bytes, chain),
            Step::After(copy),
            self.work(osds[0], bytes),
            Step::Together(branches),
            self.trip(ctx, [primary, None], 0, chain),
        ]
    }

    /// The client reads the image's object, and sends it with the write.
    fn write(&mut self, ctx: &mut Context<'_>, object: u64, write: Request, job: JobId) -> Vec<Step> {
        if self.original(object).is_none() {
            return self.change(ctx, object, &[write], None);
        }
        self.copied_objects += 1;
        let whole = |op: Op, chain: Chain| Request::new(op, 0, self.config.object_size.0, chain);
        let (create, chain) = (Request::new(Op::Create, 0, 0, write.chain), ctx.because(write.chain, self.copy_cause));
        if write.length == self.config.object_size.0 {
            return self.change(ctx, object, &[create, write], Some(job));
        }
        let [read, copy] = [Op::Read, Op::Write].map(|op| whole(op, chain));
        let mut steps = self.read(ctx, object, read);
        steps.extend(self.change(ctx, object, &[create, copy, write], Some(job)));
        steps
    }
}

impl Planner for Volume {
    fn request(&mut self, ctx: &mut Context<'_>, request: &Request, script: &mut Script) -> Result<(), Abort> {
        self.scrub_begins = ctx.start().zip(self.config.scrub_at).map(|(start, at)| start + at);
        let size = Unit::new(self.config.object_size.0);
        let objects = match request.op {
            Op::Read | Op::Write => size.touched(request.offset, request.length),
            Op::Discard => size.covered(request.offset, request.length),
            _ => 0..0,
        };
        if length(&objects) > MAX_OBJECTS_PER_REQUEST {
            return Err(
                format!("a request covers more than {MAX_OBJECTS_PER_REQUEST} objects. Raise `object_size`").into()
            );
        }
        let mut branches = Vec::from_iter(objects.clone().take(CONCURRENT_OBJECTS).map(|_| Vec::new()));
        for object in objects.clone() {
            let start = object * size.bytes();
            let bytes = overlap(&(start..start + size.bytes()), &(request.offset..request.end()));
            let part = Request::new(request.op, bytes.start - start, length(&bytes), request.chain);
            let steps = match request.op {
                Op::Read => self.read(ctx, object, part),
                Op::Write => self.write(ctx, object, part, script.job),
                _ => self.change(ctx, object, &[Request::new(Op::Create, 0, 0, request.chain)], Some(script.job)),
            };
            // A branch must not wait for the job that it is part of.
            let steps = steps.into_iter().filter(|step| !matches!(step, Step::After(job) if *job == script.job));
            branches[(object - objects.start) as usize % CONCURRENT_OBJECTS].extend(steps);
        }
        script.steps.push(Step::Together(branches));
        Ok(())
    }

    fn notice_failure(&mut self) {
        self.has_noticed_failure = true;
    }

    fn upkeep_due(&self) -> Option<Time> {
        self.scrub_begins.filter(|_| self.next_to_scrub < self.image_objects() + self.object_count)
    }

    /// Reads every copy of the next objects: as many as make one copy for each OSD.
    fn upkeep(&mut self, ctx: &mut Context<'_>, script: &mut Script) -> Result<(), Abort> {
        let (chain, mut branches) = (ctx.because(ctx.own_chain(), self.scrub_cause), Vec::new());
        while branches.len() < self.ports.len() && self.upkeep_due().is_some() {
            let object = self.next_to_scrub.checked_sub(self.image_objects()).unwrap_or(IMAGE | self.next_to_scrub);
            self.next_to_scrub += 1;
            if self.original(object).is_some() {
                let written = self.objects.keys().filter(|&&other| (object..IMAGE).contains(&other)).min();
                self.next_to_scrub = self.image_objects() + written.copied().unwrap_or(self.object_count);
                continue;
            }
            let &Stored { file, copy } = self.stored(ctx, object, None);
            let read = Request::new(Op::Read, 0, self.config.object_size.0, chain).on(file).with(Flags::BACKGROUND);
            for osd in self.osds(ctx, object) {
                let walk = Step::Walk(self.ports[osd as usize], read, self.config.scrub_stride.0);
                branches.push(vec![Step::After(copy), self.work(osd, read.length), walk]);
            }
        }
        script.steps.extend([Step::Together(branches), Step::Wait(self.config.scrub_sleep)]);
        Ok(())
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("network_bytes", self.network_bytes);
        findings.add("copied_objects", self.copied_objects);
        findings.largest("usable_bytes", self.usable.map(|usable| findings.at_full_size(usable.0 as f64)));
        let scrubbed_share = self.next_to_scrub as f64 / (self.image_objects() + self.object_count) as f64;
        findings.smallest("scrubbed_share", self.config.scrub_at.map(|_| scrubbed_share));
    }
}
