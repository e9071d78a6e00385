//! An even sample of the requests that devices receive, which is halved whenever it is too large.

use crate::{Chains, DeviceRequest, Op, Request, Time, random::mix};

struct Sample {
    /// It stays through this many halvings.
    rank: u32,
    time: Time,
    instance: u32,
    request: Request,
}

#[derive(Default)]
pub(crate) struct RequestSamples {
    pub limit: usize,
    seen: u64,
    halvings: u32,
    samples: Vec<Sample>,
}

impl RequestSamples {
    /// A hash chooses, since every so-manyth request could fall in step with the workload.
    #[cold]
    pub fn offer(&mut self, time: Time, instance: u32, request: &Request) {
        if !matches!(request.op, Op::Read | Op::Write | Op::Discard) {
            return;
        }
        self.seen += 1;
        let rank = mix(self.seen).leading_zeros();
        if rank >= self.halvings {
            self.samples.push(Sample { rank, time, instance, request: *request });
        }
        while self.samples.len() > self.limit {
            self.halvings += 1;
            self.samples.retain(|sample| sample.rank >= self.halvings);
        }
    }

    pub fn finish(&self, start: Time, paths: &[String], chains: &Chains) -> Vec<DeviceRequest> {
        let row = |&Sample { time, instance, request, .. }: &Sample| DeviceRequest {
            time_s: (time - start).s(),
            instance: paths[instance as usize].clone(),
            op: request.op,
            offset_bytes: request.offset,
            size_bytes: request.length,
            causes: chains.names(request.chain),
            weight: 1 << self.halvings,
        };
        self.samples.iter().map(row).collect()
    }
}
