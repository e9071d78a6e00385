//! What a client's call takes of its servers' processors, and of the network.

use stacksim_core::{Context, CpuCost, Flags, Peer, Request, RequestId, Status, Time};

/// What goes to a server for a request, and what comes back.
#[inline]
pub(crate) fn call_and_answer_bytes(request: &Request) -> [u64; 2] {
    if request.op.is_read() {
        [request.key_bytes(), request.length]
    } else {
        [request.length.max(request.key_bytes()), 0]
    }
}

struct Row {
    id: RequestId,
    server: u16,
    cpu: Time,
    bytes: [u64; 2],
}

pub(crate) struct Calls {
    /// For each server that a call reaches over the network. A library has none.
    remote_time: Option<Time>,
    get: CpuCost,
    put: CpuCost,
    /// Those of a batch that has not all arrived.
    rows: Vec<Row>,
}

impl Calls {
    pub fn new(remote_time: Option<Time>, get: CpuCost, put: CpuCost) -> Self {
        Self { remote_time, get, put, rows: Vec::new() }
    }

    /// The time to check and unpack a block that has been read.
    pub fn block_cost(&self) -> CpuCost {
        self.get
    }

    /// `reads_first` is for a put that must get its row.
    #[inline]
    pub fn add(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, server: u16, reads_first: bool) {
        let (bytes, cost) = (call_and_answer_bytes(request), if request.op.is_read() { self.get } else { self.put });
        let cpu = cost.of(request.length) + if reads_first { self.get.of(request.end()) } else { Time::ZERO };
        if request.flags.contains(Flags::BATCH_CONTINUES) || !self.rows.is_empty() {
            ctx.hold(id);
            return self.rows.push(Row { id, server, cpu, bytes });
        }
        ctx.compute_for(id, server, cpu + self.remote_time.unwrap_or_default());
        let trip = self.trip(ctx, server, bytes);
        ctx.delay(id, trip);
    }

    /// One thread of each server goes through its rows of the batch, and answers for all together.
    #[inline]
    pub fn end(&mut self, ctx: &mut Context<'_>) {
        if self.rows.is_empty() {
            return;
        }
        self.rows.sort_by_key(|row| row.server);
        for rows in self.rows.chunk_by(|a, b| a.server == b.server) {
            let cpu = rows.iter().fold(self.remote_time.unwrap_or_default(), |sum, row| sum + row.cpu);
            let bytes = [0, 1].map(|way| rows.iter().map(|row| row.bytes[way]).sum());
            let span = ctx.compute(rows[0].server, cpu) - ctx.now() + self.trip(ctx, rows[0].server, bytes);
            for row in rows {
                ctx.delay(row.id, span);
                ctx.release(row.id, Status::Ok);
            }
        }
        self.rows.clear();
    }

    #[inline(always)]
    fn trip(&self, ctx: &mut Context<'_>, server: u16, bytes: [u64; 2]) -> Time {
        if self.remote_time.is_some() { ctx.exchange([Peer::Client, Peer::Node(server)], bytes) } else { Time::ZERO }
    }
}
