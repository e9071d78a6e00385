//! The choice of which open block, or zone, a write goes to.

mod fdp;
mod gc_apart;
mod mixed;
mod sepbit;

use rustc_hash::FxHashMap;
use stacksim_core::{
    Chain, Context, Findings,
    config::{ConfigError, PolicyChoice, PolicyFamily, Registry, Site, require},
};

const MAX_STREAMS: u8 = 128;

/// Neighbouring pages that are about to be written.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Write {
    /// The first one's number among the host's addresses.
    pub page: u64,
    /// How many there are. An SSD places one at a time.
    pub pages: u64,
    /// What [`Placement::handle`] gave for the causes of the host's write.
    pub handle: u8,
    /// If collection is moving them, the stream that they were in. Data from before the run is in stream 0.
    pub moved_from: Option<u8>,
    /// The pages that the host has written so far, which serves as the clock.
    pub now: u64,
}

/// Sorts the writes of one drive into streams, each of which fills blocks of its own.
pub trait Placement {
    /// How many streams it uses. It must not change.
    fn streams(&self) -> u8;

    /// A number for the writes that have these causes, from the workload's activity down. It is asked once for each list.
    fn handle(&mut self, _causes: &[String]) -> u8 {
        0
    }

    /// The stream for a write, from 0.
    fn place(&mut self, write: Write) -> u8;

    /// Collection has chosen a block of this stream, which was opened `age` host pages ago.
    fn collected(&mut self, _stream: u8, _age: u64) {}
}

impl PolicyFamily for dyn Placement {
    const NAME: &'static str = "write placement policy";
    /// The layer's `streams`.
    type Setup = u8;
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn Placement, mixed::Mixed>("mixed");
    registry.add_policy::<dyn Placement, gc_apart::GcApartKeys>("gc-apart");
    registry.add_policy::<dyn Placement, sepbit::SepBitKeys>("sepbit");
    registry.add_policy::<dyn Placement, fdp::Fdp>("fdp");
}

/// A policy, with its clock and what it has sent to each stream.
pub(crate) struct Placer {
    policy: Box<dyn Placement>,
    pub streams: u8,
    handles: FxHashMap<Chain, u8>,
    /// The last chain that was looked up.
    last: Option<(Chain, u8)>,
    pub host_pages: u64,
    /// By stream, the measured pages of the host and of collection.
    counts: Vec<[u64; 2]>,
}

impl Placer {
    pub fn new(choice: &PolicyChoice<dyn Placement>, host_streams: u8, site: &Site<'_>) -> Result<Self, ConfigError> {
        let policy = site.policy("placement", choice, host_streams)?;
        let streams = policy.streams();
        require(
            (1..=MAX_STREAMS).contains(&streams),
            "placement",
            format!("has {streams} streams, and may have 1 to {MAX_STREAMS}"),
        )?;
        Ok(Self {
            policy,
            streams,
            handles: FxHashMap::default(),
            last: None,
            host_pages: 0,
            counts: vec![[0; 2]; streams.into()],
        })
    }

    /// `chain` is that of the host's write, now or when the data was written.
    #[inline]
    pub fn place(&mut self, ctx: &Context<'_>, chain: Chain, [page, pages]: [u64; 2], moved_from: Option<u8>) -> u8 {
        let handle = match self.last {
            Some((last, handle)) if last == chain => handle,
            // Data from before the run must not take a handle from the workload's.
            _ if chain == Chain::PRE_EXISTING => 0,
            _ => *self.handles.entry(chain).or_insert_with(|| {
                let activity = ctx.chains().activity_name(chain).to_owned();
                let causes = ctx.chains().names(chain).into_iter().skip_while(|name| *name == activity);
                self.policy.handle(&Vec::from_iter(std::iter::once(activity.clone()).chain(causes)))
            }),
        };
        self.last = Some((chain, handle));
        let stream = self.policy.place(Write { page, pages, handle, moved_from, now: self.host_pages });
        self.host_pages += if moved_from.is_none() { pages } else { 0 };
        assert!(stream < self.streams, "the placement policy chose stream {stream} of {}", self.streams);
        stream
    }

    #[inline]
    pub fn count(&mut self, stream: u8, is_moved: bool, pages: u64) {
        self.counts[usize::from(stream)][usize::from(is_moved)] += pages;
    }

    pub fn note_victim(&mut self, stream: u8, opened_at: u64) {
        self.policy.collected(stream, self.host_pages - opened_at);
    }

    /// One stream for the host and one for collection say no more than the layer's own figures do.
    pub fn report(&self, findings: &mut Findings<'_>, page_bytes: u64) {
        for (stream, counts) in self.counts.iter().enumerate().filter(|_| self.streams > 2) {
            findings.add(&format!("stream_{stream}_host_bytes"), counts[0] * page_bytes);
            findings.add(&format!("stream_{stream}_moved_bytes"), counts[1] * page_bytes);
        }
    }
}
