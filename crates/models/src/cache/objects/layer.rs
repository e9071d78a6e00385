//! Serves gets from memory, flash or below, and passes puts and deletes on.

use stacksim_core::{
    Completion, Context, Control, Findings, Layer, Op, Port, Request, RequestId, Time,
    config::{ConfigError, Site},
};

use super::{
    ObjectCache,
    flash::Flash,
    memory::{Memory, Object},
};
use crate::cache::{Foresight, TierSetup};

/// Gets, and the bytes of their objects.
#[derive(Default)]
struct Counts {
    memory_hits: u64,
    flash_hits: u64,
    misses: u64,
    hit_bytes: u64,
    missed_bytes: u64,
    expired: u64,
}

pub(super) struct Objects {
    below: Port,
    memory: Memory,
    flash: Option<Flash>,
    foresight: Option<Foresight>,
    size_bytes: u64,
    ttl: Option<Time>,
    fills_on_miss: bool,
    evicted: Vec<Object>,
    counts: Counts,
}

impl Objects {
    pub fn new(config: &ObjectCache, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        let foresight = Foresight::default();
        let setup = TierSetup { capacity_pages: config.size.0, foresight: foresight.clone() };
        let only_pages = || {
            ConfigError::new(
                "policy",
                "it orders only pages. A policy that implements `KeyEviction` serves for objects too",
            )
        };
        let policy = site.policy("policy", &config.policy, setup)?.for_objects().ok_or_else(only_pages)?;
        Ok(Self {
            below: site.children()[0].0,
            memory: Memory::new(policy, config.object_overhead.0),
            flash: Flash::new(config, site)?,
            foresight: foresight.if_wanted(site),
            size_bytes: config.size.0,
            ttl: config.ttl,
            fills_on_miss: config.fills_on_miss,
            evicted: Vec::new(),
            counts: Counts::default(),
        })
    }

    fn new_object(&self, now: Time, request: &Request) -> Object {
        let (key, expires_at) = (request.target, self.ttl.map_or(Time::MAX, |ttl| now + ttl));
        Object { key, bytes: request.offset + request.length, expires_at, hits: 0, chain: request.chain }
    }

    fn insert(&mut self, ctx: &mut Context<'_>, object: Object, request: &Request) {
        self.memory.insert(object, &mut self.evicted);
        for victim in self.evicted.drain(..) {
            self.flash.iter_mut().for_each(|flash| flash.offer(ctx, victim, request.chain));
        }
    }

    fn forget(&mut self, ctx: &mut Context<'_>, request: &Request) {
        self.memory.remove(request.target);
        self.flash.iter_mut().for_each(|flash| flash.remove(ctx, request.target, request.chain));
    }

    /// Says whether it was a hit.
    #[inline]
    fn get(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) -> bool {
        let (now, weight) = (ctx.now(), u64::from(ctx.counts(request.chain)));
        let in_memory = self.memory.find(request.target).map(|(slot, object)| {
            object.hits = object.hits.saturating_add(1);
            (slot, *object)
        });
        let found = in_memory.map(|entry| entry.1).or_else(|| self.flash.as_ref()?.read(ctx, id, request));
        let Some(object) = found.filter(|object| object.expires_at > now) else {
            if found.is_some() {
                self.counts.expired += weight;
                self.forget(ctx, request);
            }
            self.counts.misses += weight;
            self.counts.missed_bytes = self.counts.missed_bytes.saturating_add(weight * request.length);
            if self.fills_on_miss && request.length > 0 {
                self.insert(ctx, self.new_object(now, request), request);
            }
            return false;
        };
        self.counts.hit_bytes = self.counts.hit_bytes.saturating_add(weight * object.bytes);
        if let Some((slot, _)) = in_memory {
            self.counts.memory_hits += weight;
            self.memory.touch(slot);
        } else {
            self.counts.flash_hits += weight;
            self.insert(ctx, Object { hits: 0, ..object }, request);
        }
        true
    }

    fn put(&mut self, ctx: &mut Context<'_>, request: &Request) {
        let new = self.new_object(ctx.now(), request);
        self.flash.iter_mut().for_each(|flash| flash.remove(ctx, request.target, request.chain));
        match self.memory.find(request.target) {
            Some((slot, old)) if old.bytes == new.bytes => {
                *old = Object { hits: old.hits, ..new };
                self.memory.touch(slot);
            }
            _ => {
                self.memory.remove(request.target);
                (new.bytes > 0).then(|| self.insert(ctx, new, request));
            }
        }
    }
}

impl Layer for Objects {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if let Some(foresight) = self.foresight.as_ref().filter(|_| matches!(request.op, Op::Get | Op::Put)) {
            foresight.note_use(ctx, 0, request.target..request.target.saturating_add(1));
        }
        match request.op {
            Op::Get if self.get(ctx, id, &request) => return ctx.complete(id),
            Op::Put => self.put(ctx, &request),
            Op::Delete => self.forget(ctx, &request),
            _ => {}
        }
        ctx.forward(self.below, id, request);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        self.flash.iter_mut().for_each(|flash| flash.on_completion(ctx, completion));
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::DropCaches {
            self.memory.keys().into_iter().for_each(|key| self.memory.remove(key));
        }
        ctx.complete(id);
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("fill_share", self.memory.held_bytes as f64 / self.size_bytes.max(1) as f64);
    }

    fn turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        record("memory", self.memory.evicted_bytes as f64 / self.size_bytes.max(1) as f64);
        self.ttl.inspect(|ttl| record("ttl", now.s() / ttl.s()));
        self.flash.iter().for_each(|flash| flash.turnovers(record));
    }

    fn report(&self, findings: &mut Findings<'_>) {
        let Counts { memory_hits, flash_hits, misses, hit_bytes, missed_bytes, expired } = self.counts;
        let ratio = |missed: u64, hit: u64| (missed.max(hit) > 0).then(|| missed as f64 / (missed as f64 + hit as f64));
        findings.largest("miss_ratio", ratio(misses, memory_hits + flash_hits));
        findings.largest("byte_miss_ratio", ratio(missed_bytes, hit_bytes));
        let counts = [
            ("hits", memory_hits + flash_hits),
            ("misses", misses),
            ("hit_bytes", hit_bytes),
            ("missed_bytes", missed_bytes),
            ("expired", expired),
        ];
        counts.into_iter().for_each(|(name, count)| findings.add(name, count));
        self.foresight.iter().for_each(|foresight| foresight.report(findings));
        let Some(flash) = &self.flash else { return };
        findings.add("flash_hits", flash_hits);
        for (name, bytes) in
            ["flash_admitted_bytes", "flash_rejected_bytes", "flash_dropped_bytes"].into_iter().zip(flash.offered_bytes)
        {
            findings.add(name, bytes);
        }
    }
}
