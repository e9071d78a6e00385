//! Sends reads and writes to where the map says, and cleans zones.

use std::collections::VecDeque;

use slab::Slab;
use stacksim_core::{
    Cause, Chain, Completion, Context, Control, Findings, Flags, Layer, Op, Port, Reply, Request, RequestId, Time,
    config::Site,
};

use super::{
    ZoneLog,
    map::{Extent, PAGE_BYTES, Victim, Writer, ZoneMap},
};
use crate::{
    device::{
        ssd::{Placer, VictimChoice},
        zones,
    },
    shared::length,
};

/// Valid data on its way out of the victim.
struct Move {
    extents: Vec<Extent>,
    writes_left: u32,
}

pub(super) struct Translator {
    port: Port,
    map: ZoneMap,
    placer: Placer,
    policy: Box<dyn VictimChoice>,
    /// Writes that have no room, and all but reads behind them.
    waiting: VecDeque<(RequestId, Request)>,
    /// That of the first of those, once it has been chosen.
    chosen_stream: Option<u8>,
    victim: Option<Victim>,
    moves: Slab<Move>,
    reserve_zones: usize,
    request_bytes: u64,
    window: usize,
    cause: Cause,
    /// Cleaning belongs to the phase of the writes that force it.
    is_warm_up: bool,
    cleaned_zones: u64,
    /// The bytes that the host has written, and those that were free at the start.
    host_bytes: u64,
    spare_bytes: u64,
}

impl Translator {
    pub fn new(
        config: &ZoneLog,
        map: ZoneMap,
        placer: Placer,
        policy: Box<dyn VictimChoice>,
        site: &mut Site<'_>,
    ) -> Self {
        Self {
            port: site.children()[0].0,
            host_bytes: 0,
            spare_bytes: map.empty_zones.len() as u64 * map.zone_bytes,
            map,
            reserve_zones: config.reserve_zones as usize + usize::from(placer.streams.saturating_sub(2)),
            placer,
            policy,
            waiting: VecDeque::new(),
            chosen_stream: None,
            victim: None,
            moves: Slab::new(),
            request_bytes: config.cleaning_request.0,
            window: config.cleaning_window as usize,
            cause: site.cause("cleaning"),
            is_warm_up: false,
            cleaned_zones: 0,
        }
    }

    fn advance(&mut self, ctx: &mut Context<'_>) {
        loop {
            while let Some((id, mut request)) = self.waiting.pop_front() {
                if !self.serve(ctx, id, &mut request) {
                    self.waiting.push_front((id, request));
                    break;
                }
            }
            if !self.clean(ctx) {
                return;
            }
        }
    }

    /// Says whether that was all of it, and otherwise leaves the rest in `request`.
    fn serve(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &mut Request) -> bool {
        let mut offsets = request.offset..request.end();
        match request.op {
            Op::Write => {
                self.is_warm_up = request.chain.is_warm_up();
                let stream =
                    self.chosen_stream.take().unwrap_or_else(|| self.place(ctx, &offsets, request.chain, None));
                let writer = Writer { stream, is_cleaner: false, now: self.placer.host_pages };
                while let Some(extent) = self.map.append(writer, &mut offsets, request.chain) {
                    self.host_bytes += length(&extent.offsets);
                    ctx.send(self.port, at(Op::Write, &extent).with(request.flags), Reply::PartOf(id));
                }
                (request.offset, request.length) = (offsets.start, length(&offsets));
                if !offsets.is_empty() {
                    self.chosen_stream = Some(stream);
                    return false;
                }
            }
            Op::Discard => self.map.discard(offsets),
            Op::Control(Control::Settle) if self.victim.is_some() || self.is_short_of_zones() => return false,
            Op::Control(_) => {}
            _ => ctx.send(self.port, *request, Reply::PartOf(id)),
        }
        ctx.complete(id);
        true
    }

    fn place(&mut self, ctx: &Context<'_>, offsets: &std::ops::Range<u64>, chain: Chain, moved_from: Option<u8>) -> u8 {
        let pages = length(offsets).div_ceil(PAGE_BYTES);
        let stream = self.placer.place(ctx, chain, [offsets.start / PAGE_BYTES, pages], moved_from);
        self.placer.count(
            stream,
            moved_from.is_some(),
            if ctx.counts(chain.in_phase(self.is_warm_up)) { pages } else { 0 },
        );
        stream
    }

    fn is_short_of_zones(&self) -> bool {
        self.map.empty_zones.len() < self.reserve_zones
    }

    /// Says whether it has emptied a zone.
    fn clean(&mut self, ctx: &mut Context<'_>) -> bool {
        if self.victim.is_none() && self.is_short_of_zones() {
            self.victim = self.map.take_victim(self.policy.as_mut());
            self.victim
                .iter()
                .filter_map(|victim| victim.origin)
                .for_each(|(stream, opened_at)| self.placer.note_victim(stream, opened_at));
        }
        while self.moves.len() < self.window
            && let Some(extents) = self.next_to_move()
        {
            let (first, last) = (&extents[0], &extents[extents.len() - 1]);
            let bytes = last.address() + length(&last.offsets) - first.address();
            let read = Request::new(Op::Read, first.address(), bytes, self.cleaning_chain(ctx, first.chain));
            ctx.send(
                self.port,
                read.with(Flags::BACKGROUND),
                Reply::Tag(self.moves.insert(Move { extents, writes_left: 0 }) as u64),
            );
        }
        let Some(Victim { zone, .. }) = self.victim.take_if(|_| self.moves.is_empty()) else { return false };
        let chain = self.cleaning_chain(ctx, Chain::USER);
        ctx.send(
            self.port,
            Request::new(Op::Discard, zone * self.map.zone_bytes, self.map.zone_bytes, chain),
            Reply::Ignore,
        );
        self.map.empty_zones.push_back(zone);
        self.cleaned_zones += u64::from(ctx.counts(chain));
        true
    }

    /// The victim's next valid data, as much as one read spans.
    fn next_to_move(&mut self) -> Option<Vec<Extent>> {
        let (rest, mut extents) = (&mut self.victim.as_mut()?.rest, Vec::<Extent>::new());
        while let Some(next) = rest.front_mut() {
            let spanned_bytes = extents.first().map_or(0, |first| next.address() - first.address());
            if spanned_bytes >= self.request_bytes {
                break;
            }
            let part = next.part(&(0..next.offsets.start + self.request_bytes - spanned_bytes));
            extents.extend(self.map.valid_parts(&part));
            next.offsets.start = part.offsets.end;
            if next.offsets.is_empty() {
                rest.pop_front();
            }
        }
        Some(extents).filter(|extents| !extents.is_empty())
    }

    /// Writes what the host has not overwritten since it was read. Returns how many requests that took.
    fn rewrite(&mut self, ctx: &mut Context<'_>, extents: &[Extent], tag: u64) -> u32 {
        let mut writes = Vec::<Request>::new();
        for mut valid in extents.iter().flat_map(|extent| self.map.valid_parts(extent)).collect::<Vec<_>>() {
            let from = self.victim.as_ref().and_then(|victim| victim.origin).map_or(0, |origin| origin.0);
            let writer = Writer {
                stream: self.place(ctx, &valid.offsets, valid.chain, Some(from)),
                is_cleaner: true,
                now: self.placer.host_pages,
            };
            while let Some(placed) = self.map.append(writer, &mut valid.offsets, valid.chain) {
                let chain = self.cleaning_chain(ctx, placed.chain);
                match writes.last_mut().filter(|last| (last.end(), last.chain) == (placed.address(), chain)) {
                    Some(last) => last.length += length(&placed.offsets),
                    None => writes.push(at(Op::Write, &Extent { chain, ..placed }).with(Flags::BACKGROUND)),
                }
            }
        }
        writes.iter().for_each(|&write| ctx.send(self.port, write, Reply::Tag(tag)));
        writes.len() as u32
    }

    fn cleaning_chain(&self, ctx: &mut Context<'_>, chain: Chain) -> Chain {
        ctx.because(chain.in_phase(self.is_warm_up), self.cause)
    }
}

fn at(op: Op, extent: &Extent) -> Request {
    Request::new(op, extent.address(), length(&extent.offsets), extent.chain)
}

impl Layer for Translator {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if request.op == Op::Read {
            for extent in self.map.find(&(request.offset..request.end()), request.chain) {
                ctx.send(self.port, at(Op::Read, &extent).with(request.flags), Reply::PartOf(id));
            }
            return ctx.complete(id);
        }
        self.waiting.push_back((id, request));
        self.advance(ctx);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, Completion { tag, request, status, .. }: Completion) {
        ctx.note_unreported(&request, status);
        let extents = std::mem::take(&mut self.moves[tag as usize].extents);
        let writes_left = if request.op == Op::Read {
            self.rewrite(ctx, &extents, tag)
        } else {
            self.moves[tag as usize].writes_left - 1
        };
        self.moves[tag as usize].writes_left = writes_left;
        if writes_left == 0 {
            self.moves.remove(tag as usize);
        }
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.on_request(ctx, id, Request::new(Op::Control(control), 0, 0, Chain::USER));
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("empty_zones", self.map.empty_zones.len() as f64);
    }

    fn turnovers(&self, _: Time, record: &mut dyn FnMut(&'static str, f64)) {
        record("spare", self.host_bytes as f64 / self.spare_bytes as f64);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add_shrunk("cleaned_zones", self.cleaned_zones, zones::divisor(&findings.miniature));
        self.placer.report(findings, PAGE_BYTES);
        if self.cleaned_zones == 0 && findings.incoming.writes > 0 {
            findings.warn_of_short_run(format!(
                "{} has not begun cleaning, so it writes less and answers sooner than it will once its spare is used up.",
                findings.layer
            ));
        }
    }

    fn audit(&self) -> Result<(), String> {
        self.map.audit()
    }
}
