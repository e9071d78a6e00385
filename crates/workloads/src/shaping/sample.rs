//! Spatial sampling: all requests for some of the data, and none for the rest.

use stacksim_core::{
    Argument, Arrival, Chains, Interface, ObjectId, Objects, Op, Request, Shape, Workload, random::mix,
};

/// Addresses are kept or dropped in chunks of this size, so that pages and short runs stay whole. Over an array, a
/// chunk is whole stripes.
const LEAST_CHUNK_BYTES: u64 = 64 << 10;

pub(crate) struct Sampled<'a> {
    inner: Box<dyn Workload + 'a>,
    interface: Interface,
    share: f64,
    salt: u64,
    capacity_bytes: u64,
    chunk_bytes: u64,
    /// The requests that it has looked at.
    pub seen: u64,
}

impl<'a> Sampled<'a> {
    pub fn new(inner: Box<dyn Workload + 'a>, interface: Interface, share: f64, seed: u64, shape: Shape) -> Self {
        let chunk_bytes = LEAST_CHUNK_BYTES.next_multiple_of(shape.stripe_bytes.unwrap_or(1));
        Self {
            inner,
            interface,
            share,
            salt: mix(seed),
            capacity_bytes: shape.capacity_bytes.unwrap_or(u64::MAX),
            chunk_bytes,
            seen: 0,
        }
    }

    /// One chunk is kept of each stretch of 1 / `share`, and the kept ones close ranks. So this is an address's new place,
    /// and neighbours stay neighbours.
    fn kept_bytes_before(&self, address: u64) -> u64 {
        let stretch = ((address / self.chunk_bytes) as f64 * self.share) as u64;
        let [first, end] = [stretch, stretch + 1].map(|stretch| (stretch as f64 / self.share).ceil() as u64);
        let kept = first + mix(self.salt ^ stretch) % (end - first).max(1);
        (stretch * self.chunk_bytes + address.saturating_sub(kept * self.chunk_bytes).min(self.chunk_bytes))
            .min(self.capacity_bytes)
    }

    fn keeps_file(&self, objects: &Objects, id: ObjectId) -> bool {
        objects.get(id).is_none_or(|file| {
            file.is_directory || (mix(self.salt ^ u64::from(id)) as f64) < self.share * u64::MAX as f64
        })
    }

    fn keep(&self, objects: &mut Objects, mut request: Request) -> Option<Request> {
        if matches!(request.op, Op::Control(_) | Op::Flush) {
            return Some(request);
        }
        if self.interface == Interface::Block {
            let [start, end] = [request.offset, request.end()].map(|address| self.kept_bytes_before(address));
            (request.offset, request.length) = (start, end.saturating_sub(start));
            return (request.length > 0).then_some(request);
        }
        let (is_kept, removed) = (self.keeps_file(objects, request.object()), request.removed_object());
        match removed {
            Some(removed) if !self.keeps_file(objects, removed) => {
                objects.remove(removed);
                request.argument = Argument::None;
            }
            // A file that is left out has been renamed over one that is kept.
            Some(removed) if !is_kept => {
                (request.op, request.argument) = (Op::Delete, Argument::None);
                return Some(request.on(removed));
            }
            _ => {}
        }
        is_kept.then_some(request)
    }
}

impl Workload for Sampled<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        while let Some(arrival) = self.inner.next_arrival(objects, chains)? {
            self.seen += 1;
            if let Some(request) = self.keep(objects, arrival.request) {
                return Ok(Some(Arrival { request, ..arrival }));
            }
        }
        Ok(None)
    }
}
