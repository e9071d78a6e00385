//! Turns a surveyed trace's records into the kernel's requests.

use stacksim_core::{Arrival, Chain, Chains, Interface, Objects, Request, Time, Workload, random::mix};

use super::{Record, TraceError, TraceSource, namespace::Namespace, selection::Selection};
use crate::source::{Source, Timing};

const CHANGED: &str = "the trace changed while it was being replayed";

pub(super) struct Replay<'a> {
    source: &'a TraceSource,
    selection: Selection<'a>,
    namespace: Namespace,
    /// By activity.
    chains: Vec<Chain>,
    left: u64,
    left_in_loop: u64,
    loop_start: Time,
}

impl<'a> Replay<'a> {
    pub fn new(source: &'a TraceSource) -> Result<Self, TraceError> {
        Ok(Self {
            source,
            selection: Selection::open(&source.files, &source.keys)?,
            namespace: Namespace::new(source.survey.prior_files.clone()),
            chains: vec![Chain::USER],
            left: source.requests().unwrap_or(0),
            left_in_loop: source.survey.info.requests,
            loop_start: Time::ZERO,
        })
    }

    /// Starts the trace again, a mean gap after its end.
    #[cold]
    fn rewind(&mut self) -> Result<(), TraceError> {
        let survey = &self.source.survey;
        let span = survey.span.1 - survey.span.0;
        self.loop_start += span + Time::from_ns(span.ns() / (survey.info.requests - 1).max(1));
        self.left_in_loop = survey.info.requests;
        self.selection = Selection::open(&self.source.files, &self.source.keys)?;
        Ok(())
    }

    #[inline]
    fn time(&self, record: &Record) -> Time {
        let (survey, speed) = (&self.source.survey, self.source.keys.speed);
        let time = if survey.timing == Timing::Arrivals {
            self.loop_start + (record.time - survey.span.0)
        } else {
            record.time
        };
        if speed == 1.0 { time } else { Time::from_ns_f64(time.ns() as f64 / speed) }
    }

    #[inline]
    fn request(&mut self, record: &Record, objects: &mut Objects, chains: &mut Chains) -> Option<Request> {
        let (survey, activities) = (&self.source.survey, self.selection.merged.names.activities.names());
        while self.chains.len() <= record.activity as usize {
            self.chains.push(chains.activity(&activities[self.chains.len()]));
        }
        let mut request = Request::new(record.op, record.offset, record.length, self.chains[record.activity as usize]);
        (request.flags, request.argument) = (record.flags, record.argument);
        request.origin = *survey.nodes.get(record.client as usize)?;
        match survey.info.interface {
            Interface::Block => {
                request.offset += survey.volume_starts.get(record.volume as usize)?;
                if let Some(wrap_bytes) = self.source.wrap_bytes {
                    request.offset = (request.offset % wrap_bytes).min(wrap_bytes.checked_sub(request.length)?);
                }
            }
            Interface::File => {
                if let Some(paths) = &record.paths {
                    self.namespace.resolve(
                        objects,
                        survey.volume_names.get(record.volume as usize)?,
                        paths,
                        &mut request,
                    );
                }
            }
            Interface::KeyValue => request.target = mix(record.key ^ u64::from(record.volume)),
        }
        Some(request)
    }
}

impl Workload for Replay<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        if self.left == 0 {
            return Ok(None);
        }
        if self.left_in_loop == 0 {
            self.rewind().map_err(|error| error.to_string())?;
        }
        (self.left, self.left_in_loop) = (self.left - 1, self.left_in_loop - 1);
        let record = self.selection.next_record().map_err(|error| error.to_string())?.ok_or(CHANGED)?;
        let request = self.request(&record, objects, chains).ok_or(CHANGED)?;
        Ok(Some(Arrival { request, time: self.time(&record) }))
    }
}
