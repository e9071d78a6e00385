//! Turns a surveyed trace's records into the kernel's requests.

use stacksim_core::{
    Argument, Arrival, Chain, Chains, Class, Flags, Interface, Objects, Op, RecordedNodes, Request, Time, Workload,
};

use super::{namespace::Namespace, survey::Survey};
use crate::{Timing, record::SpoolReader};

#[derive(Clone, Copy)]
struct Activity {
    chain: Chain,
    /// What the files that it writes are for.
    class: Class,
}

impl Activity {
    fn new(name: &str, chains: &mut Chains) -> Self {
        let class = match name.to_lowercase().as_str() {
            "wal" | "log" => Class::Log,
            "compaction" => Class::Rewrite,
            _ => Class::Data,
        };
        Self { chain: if name.is_empty() { Chain::USER } else { chains.activity(name) }, class }
    }
}

pub(super) struct Replay<'a> {
    survey: &'a Survey,
    /// The size that addresses wrap at, if any.
    wrap_bytes: Option<u64>,
    records: SpoolReader,
    pub namespace: Namespace,
    /// By activity.
    activities: Vec<Activity>,
    left: u64,
    left_in_loop: u64,
    loop_start: Time,
}

impl<'a> Replay<'a> {
    pub fn new(survey: &'a Survey, requests: u64, wrap_bytes: Option<u64>) -> Self {
        Self {
            survey,
            wrap_bytes,
            records: SpoolReader::default(),
            namespace: Namespace::new(survey.prior_files.clone()),
            activities: Vec::new(),
            left: requests,
            left_in_loop: survey.info.requests,
            loop_start: Time::ZERO,
        }
    }

    /// Starts the trace again.
    #[cold]
    fn rewind(&mut self) {
        let survey = self.survey;
        self.loop_start += survey.period().unwrap_or_default();
        self.left_in_loop = survey.info.requests;
        self.records = SpoolReader::default();
    }

    /// Builds the next arrival where it will lie: a copy would wait for the narrow stores before it.
    #[inline(always)]
    fn read_into(&mut self, arrival: &mut Arrival, objects: &mut Objects, chains: &mut Chains) -> Result<(), String> {
        let survey = self.survey;
        if self.left_in_loop == 0 {
            self.rewind();
        }
        if self.activities.is_empty() {
            self.activities = survey.names.activities.names().iter().map(|name| Activity::new(name, chains)).collect();
        }
        (self.left, self.left_in_loop) = (self.left - 1, self.left_in_loop - 1);
        let record = self
            .records
            .next_record(&survey.spool)
            .map_err(|error| format!("the trace's temporary copy cannot be read: {error}"))?;

        let Activity { chain, class } = self.activities[record.activity as usize];
        let request = &mut arrival.request;
        *request = Request::new(record.op, record.offset, record.length, chain);
        (request.flags, request.origin) = (record.flags, survey.nodes[record.client as usize]);
        match (survey.info.interface, &record.paths) {
            (Interface::Block, _) => {
                if record.op == Op::Flush {
                    request.flags = request.flags | Flags::RECORDED;
                }
                request.offset += survey.volume_starts[record.volume as usize];
                if let Some(wrap_bytes) = self.wrap_bytes {
                    request.offset = (request.offset % wrap_bytes).min(wrap_bytes - request.length);
                }
            }
            (Interface::File, Some(paths)) => {
                if record.argument != 0 {
                    request.argument = Argument::Nodes(RecordedNodes::from_bits(record.argument));
                }
                self.namespace.resolve(objects, &survey.names.volumes.names()[record.volume as usize], paths, request);
                if let Some(group) = record.key.checked_sub(1) {
                    objects.get_mut(request.object()).into_iter().for_each(|file| file.group = Some(group as u32));
                }
                if class == Class::Rewrite {
                    *request = request.with(Flags::REWRITE);
                }
                if class != Class::Data && matches!(request.op, Op::Create | Op::Write) {
                    objects.get_mut(request.object()).into_iter().for_each(|file| file.class = class);
                }
            }
            (Interface::File, None) => {}
            (Interface::KeyValue, _) => {
                (request.target, request.argument) =
                    (survey.key_order.place_of(record), survey.key_order.argument_of(record));
                if self.left == 0 || matches!(record.op, Op::Control(_)) {
                    // A call that the end has cut short is whole as it is.
                    request.flags = Flags::NONE;
                }
            }
        }
        arrival.time = if survey.reading.timing == Timing::Arrivals {
            self.loop_start + (record.time - survey.span.0)
        } else {
            record.time
        };
        Ok(())
    }
}

impl Workload for Replay<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        let mut arrival = blank_arrival();
        (self.left > 0).then(|| self.read_into(&mut arrival, objects, chains).map(|()| arrival)).transpose()
    }

    fn add_arrivals(
        &mut self,
        objects: &mut Objects,
        chains: &mut Chains,
        count: usize,
        arrivals: &mut Vec<Arrival>,
    ) -> Result<(), String> {
        let first_new = arrivals.len();
        arrivals.resize(first_new + self.left.min(count as u64) as usize, blank_arrival());
        arrivals[first_new..].iter_mut().try_for_each(|arrival| self.read_into(arrival, objects, chains))
    }
}

fn blank_arrival() -> Arrival {
    Arrival { request: Request::new(Op::Read, 0, 0, Chain::USER), time: Time::ZERO }
}
