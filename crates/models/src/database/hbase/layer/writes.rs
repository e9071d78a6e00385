//! Puts and deletes: from a client call to the log and the memstores, unless they must stall.

use stacksim_core::{Context, Op, Request, RequestId};

use super::Cluster;
use crate::database::{
    hbase::{
        format::{self, Columns},
        region::Split,
    },
    lsm::{Cell, Database, Kind, Rows},
};

/// HBase holds a cell's length in a Java `int`.
const MAX_CELL_BYTES: u64 = i32::MAX as u64;

#[derive(Clone, Copy)]
pub(super) struct Mutation {
    pub id: RequestId,
    request: Request,
    region: usize,
}

impl Cluster {
    #[inline]
    pub(super) fn add_to_call(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let bytes = request.length.max(request.key_bytes());
        if bytes > MAX_CELL_BYTES {
            return ctx.abort(format!("a row of {bytes} bytes is more than the 2 GiB that an HBase cell can hold"));
        }
        self.call.push(Mutation { id, request: *request, region: self.receiving_region });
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
        for mutation in mutations.iter_mut().filter(|own| !self.regions[own.region].keys.contains(&own.request.target))
        {
            mutation.region = self.routes.region_of(mutation.request.target);
        }
        if mutations.len() > 1 {
            mutations.sort_by_key(|mutation| (mutation.region, mutation.request.target));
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

    /// One log entry, with one sequence id. The mutations are in order of key.
    fn apply(&mut self, ctx: &mut Context<'_>, mutations: &[Mutation]) {
        let (Mutation { region: index, request: Request { chain, .. }, .. }, now) =
            (mutations[mutations.len() - 1], ctx.now());
        let region = &mut self.regions[index];
        let (server_index, server) = (region.server, &mut self.servers[region.server]);
        let log_number = server.log.current_number();
        region.sequence_id += 1;
        let sequence_bytes = format::sequence_id_bytes(region.sequence_id);
        let (mut entry_bytes, mut heap_bytes, mut cells) = (0, 0, 0);
        for (place, Mutation { request, .. }) in mutations.iter().enumerate() {
            // A call's cells have one timestamp, so the last of the same kind for a row takes the others' place.
            let mut later = mutations[place + 1..].iter().take_while(|other| other.request.target == request.target);
            let is_replaced =
                later.any(|other| (other.request.op, other.request.argument) == (request.op, request.argument));
            for family in Rows::taken_in(request, self.families.len()) {
                let (own, memstore) = (&self.families[family], &mut region.stores[family].memstore);
                let (kind, columns) = if request.op == Op::Put {
                    let (bytes, is_patch) = (own.config.rows.value_bytes_in(request), request.offset > 0);
                    let columns = Columns::of_put(&own.config, request.key_bytes(), bytes, is_patch);
                    (if is_patch { Kind::Patch } else { Kind::Value }, columns)
                } else {
                    (Kind::Tombstone, Columns::of_delete(&own.config, request.key_bytes()))
                };
                if memstore.oldest_edit.is_none() {
                    memstore.oldest_edit = Some((now, log_number));
                    server.first_edits.push_back((log_number, (index, family)));
                }
                if !is_replaced {
                    let (bytes, stamp) = (columns.bytes(sequence_bytes), own.stamps.map_or(0, |stamps| stamps.of(now)));
                    memstore.cells.insert(Cell::new(request.target, bytes.min(u32::MAX.into()) as u32, kind, stamp));
                }
                let overhead_bytes = if entry_bytes == 0 { format::WAL_ENTRY_OVERHEAD_BYTES } else { 0 };
                let (logged_bytes, held_bytes) =
                    (overhead_bytes + columns.bytes(format::WAL_CELL_OVERHEAD_BYTES), columns.heap_bytes());
                memstore.newest_edit = now;
                memstore.logged_bytes += logged_bytes;
                memstore.heap_bytes += held_bytes;
                (entry_bytes, heap_bytes, cells) = (entry_bytes + logged_bytes, heap_bytes + held_bytes, cells + 1);
            }
        }
        region.memstore_bytes += heap_bytes;
        server.heap_bytes += heap_bytes;
        let chain = ctx.because(chain, self.front.causes.wal);
        server.log.append(ctx, chain, entry_bytes, mutations.iter().map(|mutation| mutation.id));

        let has_rolled = server.log.current_number() != log_number;
        if region.memstore_bytes as f64 + self.empty_region_bytes
            > self.config.memstore_flush_size.0 as f64 * (1.0 - region.head_start)
        {
            self.queue_flush_for_size(index);
        }
        if has_rolled {
            self.limit_logs(ctx, server_index);
        }
        let server = &self.servers[server_index];
        if !server.flush_queue.is_empty() || server.heap_bytes >= self.memory_flush_bytes {
            self.start_flushes(ctx, server_index);
        }
        self.note_new_cells(ctx, cells);
    }
}
