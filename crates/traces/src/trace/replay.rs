//! Turns a surveyed trace's records into the kernel's requests.

use stacksim_core::{Arrival, Chain, Chains, Interface, Objects, Request, Time, Workload, random::mix};

use super::{TraceSource, namespace::Namespace, spool::SpoolReader};
use crate::source::{Source, Timing};

pub(super) struct Replay<'a> {
    source: &'a TraceSource,
    records: SpoolReader<'a>,
    namespace: Namespace,
    /// By activity.
    chains: Vec<Chain>,
    left: u64,
    left_in_loop: u64,
    loop_start: Time,
}

impl<'a> Replay<'a> {
    pub fn new(source: &'a TraceSource) -> Self {
        Self {
            source,
            records: source.survey.spool.reader(),
            namespace: Namespace::new(source.survey.prior_files.clone()),
            chains: Vec::new(),
            left: source.requests().unwrap_or(0),
            left_in_loop: source.survey.info.requests,
            loop_start: Time::ZERO,
        }
    }

    /// Starts the trace again, a mean gap after its end.
    #[cold]
    fn rewind(&mut self) {
        let survey = &self.source.survey;
        let span = survey.span.1 - survey.span.0;
        self.loop_start += span + Time::from_ns(span.ns() / (survey.info.requests - 1).max(1));
        self.left_in_loop = survey.info.requests;
        self.records = survey.spool.reader();
    }
}

impl Workload for Replay<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        let (survey, speed) = (&self.source.survey, self.source.keys.speed);
        if self.left == 0 {
            return Ok(None);
        }
        if self.left_in_loop == 0 {
            self.rewind();
        }
        if self.chains.is_empty() {
            self.chains = [Chain::USER]
                .into_iter()
                .chain(survey.activity_names[1..].iter().map(|name| chains.activity(name)))
                .collect();
        }
        (self.left, self.left_in_loop) = (self.left - 1, self.left_in_loop - 1);
        let record = self
            .records
            .next_record()
            .map_err(|error| format!("the trace's temporary copy cannot be read: {error}"))?;

        let mut request = Request::new(record.op, record.offset, record.length, self.chains[record.activity as usize]);
        (request.flags, request.argument, request.origin) =
            (record.flags, record.argument, survey.nodes[record.client as usize]);
        match (survey.info.interface, &record.paths) {
            (Interface::Block, _) => {
                request.offset += survey.volume_starts[record.volume as usize];
                if let Some(wrap_bytes) = self.source.wrap_bytes {
                    request.offset = (request.offset % wrap_bytes).min(wrap_bytes - request.length);
                }
            }
            (Interface::File, Some(paths)) => {
                self.namespace.resolve(objects, &survey.volume_names[record.volume as usize], paths, &mut request)
            }
            (Interface::File, None) => {}
            (Interface::KeyValue, _) => request.target = mix(record.key ^ u64::from(record.volume)),
        }
        let time = if survey.timing == Timing::Arrivals {
            self.loop_start + (record.time - survey.span.0)
        } else {
            record.time
        };
        Ok(Some(Arrival {
            request,
            time: if speed == 1.0 { time } else { Time::from_ns_f64(time.ns() as f64 / speed) },
        }))
    }
}
