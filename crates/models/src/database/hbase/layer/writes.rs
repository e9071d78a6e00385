//! Puts and deletes: from a client call to the log and the memstores, unless they must stall.

use stacksim_core::{Chain, Context, Op, Request, RequestId};

use super::Cluster;
use crate::database::{
    hbase::{format, region::Split},
    lsm::{Cell, Database, Kind},
};

/// HBase holds a cell's length in a Java `int`.
const MAX_CELL_BYTES: u64 = i32::MAX as u64;

#[derive(Clone, Copy)]
pub(super) struct Mutation {
    pub id: RequestId,
    key: u64,
    key_value_bytes: u64,
    kind: Kind,
    chain: Chain,
    region: usize,
}

impl Cluster {
    #[inline]
    pub(super) fn add_to_call(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let (kind, bytes) = match request.op {
            Op::Put => (if request.offset > 0 { Kind::Patch } else { Kind::Value }, request.length),
            _ => (Kind::Tombstone, request.key_bytes()),
        };
        if bytes > MAX_CELL_BYTES {
            return ctx.abort(format!("a row of {bytes} bytes is more than the 2 GiB that an HBase cell can hold"));
        }
        let key_value_bytes = format::key_value_bytes(&self.config, bytes);
        let (key, chain, region) = (request.target, request.chain, self.receiving_region);
        self.call.push(Mutation { id, key, key_value_bytes, kind, chain, region });
    }

    pub(super) fn admit_call(&mut self, ctx: &mut Context<'_>) {
        if self.call.is_empty() {
            return;
        }
        let mut call = std::mem::take(&mut self.call);
        self.counts.stalled_writes += self.admit(ctx, &mut call);
        call.clear();
        self.call = call;
    }

    pub(super) fn retry_stalled(&mut self, ctx: &mut Context<'_>, server: usize) {
        let mut untried = std::mem::take(&mut self.servers[server].stalled);
        if untried.is_empty() {
            return;
        }
        self.counts.stall += ctx.now() - std::mem::replace(&mut self.servers[server].stalled_since, ctx.now());
        // Once the server is full again, trying the rest of a long backlog would only put it back.
        while self.servers[server].heap_bytes < self.memory_stall_bytes
            && let Some(mut mutations) = untried.pop_front()
        {
            self.admit(ctx, &mut mutations);
        }
        let refused = std::mem::replace(&mut self.servers[server].stalled, untried);
        refused.into_iter().rev().for_each(|mutations| self.servers[server].stalled.push_front(mutations));
    }

    /// Applies each region's part of a call. Returns how many mutations have to wait.
    pub(super) fn admit(&mut self, ctx: &mut Context<'_>, mutations: &mut [Mutation]) -> u64 {
        // A region may have split since.
        for mutation in mutations.iter_mut().filter(|own| !self.regions[own.region].keys.contains(&own.key)) {
            mutation.region = self.region_of(mutation.key);
        }
        if mutations.len() > 1 {
            mutations.sort_by_key(|mutation| mutation.region);
        }
        let mut stalled = 0;
        for part in mutations.chunk_by(|a, b| a.region == b.region) {
            let (config, region) = (&self.config, &self.regions[part[0].region]);
            let server = &mut self.servers[region.server];
            if region.heap_bytes() > config.memstore_flush_size.0 * u64::from(config.memstore_block_multiplier)
                || server.heap_bytes >= self.memory_stall_bytes
                || region.split == Split::Closing
                || region.is_offline
            {
                if server.stalled.is_empty() {
                    server.stalled_since = ctx.now();
                }
                server.stalled.push_back(part.to_vec());
                stalled += part.len() as u64;
            } else {
                self.apply(ctx, part);
            }
        }
        stalled
    }

    /// One log entry, with one sequence id.
    fn apply(&mut self, ctx: &mut Context<'_>, mutations: &[Mutation]) {
        let Mutation { region: index, chain, .. } = mutations[mutations.len() - 1];
        let region = &mut self.regions[index];
        let (server_index, server) = (region.server, &mut self.servers[region.server]);
        let log_number = server.log.current_number();
        region.sequence_id += 1;
        if region.memstore.oldest_edit.is_none() {
            region.memstore.oldest_edit = Some((ctx.now(), log_number));
            server.first_edits.push_back((log_number, index));
        }
        let (mut entry_bytes, mut heap_bytes) = (format::WAL_ENTRY_OVERHEAD_BYTES, 0);
        for &Mutation { key, key_value_bytes, kind, .. } in mutations {
            let bytes = (key_value_bytes + format::sequence_id_bytes(region.sequence_id)) as u32;
            region.memstore.cells.insert(Cell { key, bytes, kind });
            entry_bytes += key_value_bytes + format::WAL_CELL_OVERHEAD_BYTES;
            heap_bytes += format::heap_bytes(key_value_bytes);
        }
        region.memstore.heap_bytes += heap_bytes;
        region.memstore.logged_bytes += entry_bytes;
        server.heap_bytes += heap_bytes;
        let chain = ctx.because(chain, self.front.causes.wal);
        server.log.append(ctx, chain, entry_bytes, mutations.iter().map(|mutation| mutation.id));

        let has_rolled = server.log.current_number() != log_number;
        let unfilled_bytes = format::EMPTY_MEMSTORE_BYTES as f64 / self.config.file_divisor;
        let limit_bytes = self.config.memstore_flush_size.0 as f64 * (1.0 - region.head_start);
        if region.memstore.heap_bytes as f64 + unfilled_bytes > limit_bytes {
            self.queue_flush(index);
        }
        if has_rolled {
            self.limit_logs(ctx, server_index);
        }
        let server = &self.servers[server_index];
        if !server.flush_queue.is_empty() || server.heap_bytes >= self.memory_flush_bytes {
            self.start_flushes(ctx, server_index);
        }
        self.note_new_cells(ctx, mutations.len());
    }
}
