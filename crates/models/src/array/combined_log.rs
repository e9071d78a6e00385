//! Interleaves the appends of all logs in one stream, so that their disk need not seek.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacksim_core::{Chain, Class, Context, Object, ObjectId, Op, Port, Reply, Request, RequestId};

use crate::shared::{length, overlap};

/// The stream is cut into files of about this size, each deleted with the last log that has data in it. An estimate.
const SEGMENT_BYTES: u64 = 128 << 20;

/// What one log has in one segment: `log_bytes`, scattered among other logs' over `segment_bytes`.
struct Stretch {
    segment: ObjectId,
    log_bytes: Range<u64>,
    segment_bytes: Range<u64>,
}

pub(super) struct CombinedLog {
    pub port: Port,
    /// The segment being written, and its size.
    head: Option<(ObjectId, u64)>,
    logs: FxHashMap<u64, Vec<Stretch>>,
    /// How many stretches each segment has, plus one while it is the head.
    users: FxHashMap<ObjectId, u64>,
}

impl CombinedLog {
    pub fn new(port: Port) -> Self {
        Self { port, head: None, logs: FxHashMap::default(), users: FxHashMap::default() }
    }

    /// Sends the parts of a request for a log. Each deleted segment comes back as a tagged completion.
    pub fn serve(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let on_segment = |segment: ObjectId, bytes: Range<u64>| {
            Request::new(request.op, bytes.start, length(&bytes), request.chain).on(segment).with(request.flags)
        };
        match request.op {
            Op::Write => {
                let (segment, bytes) = self.append(ctx, id, &request);
                ctx.send(self.port, on_segment(segment, bytes), Reply::PartOf(id));
            }
            // The head passes over the other logs' records too.
            Op::Read => {
                for stretch in self.logs.get(&request.target).into_iter().flatten() {
                    let wanted = overlap(&stretch.log_bytes, &(request.offset..request.end()));
                    let scale = length(&stretch.segment_bytes) as f64 / length(&stretch.log_bytes) as f64;
                    let place = |offset: u64| {
                        stretch.segment_bytes.start + ((offset - stretch.log_bytes.start) as f64 * scale) as u64
                    };
                    if !wanted.is_empty() {
                        ctx.send(
                            self.port,
                            on_segment(stretch.segment, place(wanted.start)..place(wanted.end)),
                            Reply::PartOf(id),
                        );
                    }
                }
            }
            Op::Fsync | Op::Stat => {
                self.head
                    .into_iter()
                    .for_each(|(segment, _)| ctx.send(self.port, on_segment(segment, 0..0), Reply::PartOf(id)));
            }
            Op::Create | Op::Delete => {
                for stretch in self.logs.remove(&request.target).into_iter().flatten() {
                    self.leave(ctx, stretch.segment, request.chain);
                }
            }
            _ => {}
        }
    }

    fn append(&mut self, ctx: &mut Context<'_>, id: RequestId, write: &Request) -> (ObjectId, Range<u64>) {
        let (segment, start) = self
            .head
            .filter(|&(_, bytes)| bytes < SEGMENT_BYTES)
            .unwrap_or_else(|| (self.roll(ctx, id, write.chain), 0));
        let bytes = start..start + write.length;
        self.head = Some((segment, bytes.end));
        let stretches = self.logs.entry(write.target).or_default();
        if let Some(stretch) = stretches.last_mut().filter(|stretch| stretch.segment == segment) {
            stretch.log_bytes = stretch.log_bytes.start.min(write.offset)..stretch.log_bytes.end.max(write.end());
            stretch.segment_bytes.end = bytes.end;
        } else {
            stretches.push(Stretch { segment, log_bytes: write.offset..write.end(), segment_bytes: bytes.clone() });
            *self.users.entry(segment).or_default() += 1;
        }
        (segment, bytes)
    }

    /// The old head is made durable, so that an fsync need only ever go to the present one.
    fn roll(&mut self, ctx: &mut Context<'_>, id: RequestId, chain: Chain) -> ObjectId {
        if let Some((old, _)) = self.head {
            for op in [Op::Fsync, Op::Close] {
                ctx.send(self.port, Request::new(op, 0, 0, chain).on(old), Reply::PartOf(id));
            }
            self.leave(ctx, old, chain);
        }
        let mut segment = Object::file(ObjectId::ROOT, "combined-log");
        segment.class = Class::Log;
        let segment = ctx.objects().add(segment);
        self.users.insert(segment, 1);
        ctx.send(self.port, Request::new(Op::Create, 0, 0, chain).on(segment), Reply::PartOf(id));
        segment
    }

    fn leave(&mut self, ctx: &mut Context<'_>, segment: ObjectId, chain: Chain) {
        let users = self.users.entry(segment).or_insert(1);
        *users -= 1;
        if *users == 0 {
            self.users.remove(&segment);
            ctx.send(self.port, Request::new(Op::Delete, 0, 0, chain).on(segment), Reply::Tag(0));
        }
    }
}
