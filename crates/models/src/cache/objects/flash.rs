//! The two engines that share one drive, and the requests that they make of it.

use stacksim_core::{
    Cause, Chain, Completion, Context, Flags, Op, Port, Reply, Request, RequestId,
    config::{ConfigError, Site, require},
};

use super::{ObjectCache, buckets::Buckets, log::Log, memory::Object};
use crate::{
    cache::{Admission, AdmissionSetup, Offer},
    shared::length,
};

/// CacheLib writes a region in pieces of this size.
const WRITE_BYTES: u64 = 1 << 20;

pub(super) struct Flash {
    port: Port,
    admission: Box<dyn Admission>,
    buckets: Buckets,
    log: Log,
    small_object_bytes: u64,
    backlog_bytes: u64,
    most_backlog_bytes: u64,
    small_cause: Cause,
    large_cause: Cause,
    /// The bytes of the objects that were admitted, that the policy rejected, and that came while it was behind.
    pub offered_bytes: [u64; 3],
}

impl Flash {
    pub fn new(config: &ObjectCache, site: &mut Site<'_>) -> Result<Option<Self>, ConfigError> {
        let Some((port, shape)) = site.side("flash") else { return Ok(None) };
        let unlimited = || ConfigError::new("flash", "needs a device with a `capacity`");
        let bytes = config.flash_share.of(shape.capacity_bytes.ok_or_else(unlimited)?);
        let buckets = Buckets::new(config.bucket_share.of(bytes) / config.bucket_size.0, config.bucket_size.0);
        let log_start = buckets.count * buckets.bucket_bytes;
        let region_bytes = config.region_bytes(bytes - log_start, site.long_run());
        let regions = (bytes - log_start) / region_bytes;
        require(
            regions > 1 || config.bucket_share.get() == 1.0,
            "region_size",
            "leaves the flash fewer than two regions",
        )?;
        let setup = AdmissionSetup {
            capacity_pages: bytes / buckets.bucket_bytes,
            page_bytes: buckets.bucket_bytes,
            random: site.random_stream(),
        };
        Ok(Some(Self {
            port,
            admission: site.policy("flash_admission", &config.flash_admission, setup)?,
            buckets,
            log: Log::new(log_start, region_bytes, regions),
            small_object_bytes: config.small_object_limit.0,
            backlog_bytes: 0,
            most_backlog_bytes: config.flash_backlog.0,
            small_cause: site.cause("small-objects"),
            large_cause: site.cause("large-objects"),
            offered_bytes: [0; 3],
        }))
    }

    fn bucket_request(&self, ctx: &mut Context<'_>, key: u64, chain: Chain) -> Request {
        Request::new(
            Op::Read,
            self.buckets.offset_of(key),
            self.buckets.bucket_bytes,
            ctx.because(chain, self.small_cause),
        )
    }

    /// Reads an object for a get, if it is there. Each bucket's Bloom filter is taken never to err.
    pub fn read(&self, ctx: &mut Context<'_>, id: RequestId, get: &Request) -> Option<Object> {
        let (object, read) = match self.log.find(get.target) {
            Some((object, addresses)) => {
                let chain = ctx.because(get.chain, self.large_cause);
                (object, addresses.map(|at| Request::new(Op::Read, at.start, length(&at), chain)))
            }
            None => (self.buckets.find(get.target)?, Some(self.bucket_request(ctx, get.target, get.chain))),
        };
        read.into_iter().for_each(|read| ctx.send(self.port, read, Reply::PartOf(id)));
        Some(object)
    }

    /// A bucket is read, and written once that has ended.
    fn rewrite_bucket(&mut self, ctx: &mut Context<'_>, key: u64, chain: Chain) {
        let read = self.bucket_request(ctx, key, chain).with(Flags::BACKGROUND);
        self.backlog_bytes += read.length;
        ctx.send(self.port, read, Reply::Tag(0));
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, Completion { mut request, status, .. }: Completion) {
        if request.op == Op::Read {
            request.op = Op::Write;
            return ctx.send(self.port, request, Reply::Tag(0));
        }
        ctx.note_unreported(&request, status);
        self.backlog_bytes -= request.length;
    }

    pub fn remove(&mut self, ctx: &mut Context<'_>, key: u64, chain: Chain) {
        self.log.remove(key);
        if self.buckets.remove(key) {
            self.rewrite_bucket(ctx, key, chain);
        }
    }

    /// `chain` is that of the request that made memory evict it.
    pub fn offer(&mut self, ctx: &mut Context<'_>, object: Object, chain: Chain) {
        if object.expires_at <= ctx.now()
            || self.log.find(object.key).is_some()
            || self.buckets.find(object.key).is_some()
        {
            return;
        }
        let (is_small, hint) = (
            object.bytes <= self.small_object_bytes && self.buckets.can_hold(&object),
            ctx.chains().activity_name(object.chain),
        );
        let bytes = if is_small { self.buckets.bucket_bytes } else { object.bytes };
        let offer =
            Offer { now: ctx.now(), object: object.key, pages: 0..1, bytes, hits: Some(object.hits), hint: Some(hint) };
        let is_wanted = (is_small || self.log.can_hold(&object))
            && !self.admission.bars(hint)
            && self.admission.admits_offer(&offer);
        let fate = if is_wanted { 2 * usize::from(self.backlog_bytes >= self.most_backlog_bytes) } else { 1 };
        self.offered_bytes[fate] += if ctx.counts(chain) { object.bytes } else { 0 };
        if fate == 0 && is_small {
            self.buckets.insert(object);
            self.rewrite_bucket(ctx, object.key, chain);
        } else if fate == 0
            && let Some(region) = self.log.insert(object)
        {
            let chain = ctx.because(chain, self.large_cause);
            self.backlog_bytes += length(&region);
            for start in region.clone().step_by(WRITE_BYTES as usize) {
                let write = Request::new(Op::Write, start, WRITE_BYTES.min(region.end - start), chain);
                ctx.send(self.port, write.with(Flags::BACKGROUND), Reply::Tag(0));
            }
        }
    }

    pub fn turnovers(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record(
            "buckets",
            self.buckets.written_bytes as f64 / (self.buckets.count * self.buckets.bucket_bytes).max(1) as f64,
        );
        record("log", if self.log.regions > 0 { self.log.laps() } else { 0.0 });
    }
}
