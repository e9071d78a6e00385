//! Reads every line of every log, and gathers what they say.

use rustc_hash::FxHashMap;
use stacksim_core::Time;

use super::{
    audit,
    blocks::{Block, Replica, push_tightly},
    client_trace::{self, Entry, Transfer},
    files::Change,
    line, name_node,
    nodes::{Nodes, Numbering},
    reads::{Clients, Read, Reads},
    region_server::StoreHistory,
    warnings::Gaps,
};
use crate::{
    TraceError,
    input::Input,
    record::Malformed,
    text::{Lines, is_blank, is_comment, with_line},
};

/// A DataNode whose logger is switched on during a transfer gives the machine's uptime as the duration.
const MAX_READ_DURATION: Time = Time::from_s(24 * 3600);
const MAX_WRITE_DURATION: Time = Time::from_s(30 * 24 * 3600);

#[derive(Default)]
pub(super) struct Logs {
    pub blocks: FxHashMap<i64, Block>,
    pub reads: Reads,
    pub clients: Clients,
    pub nodes: Nodes,
    pub changes: Vec<(Time, Change)>,
    pub stores: StoreHistory,
    /// From the first transfer's start to the last one's end.
    pub span: Option<(Time, Time)>,
    pub gaps: Gaps,
    pub non_io_lines: u64,
    pools: Numbering,
    /// Whether the current file has given a duration.
    has_durations: bool,
}

impl Logs {
    pub fn read(paths: &[Input], malformed: &mut Malformed) -> Result<Self, TraceError> {
        let mut logs = Self::default();
        (0..).zip(paths).try_for_each(|(index, path)| logs.read_file(path, index, malformed))?;
        logs.stores.finish();
        let is_whole_second = |time: Time| time.ns().is_multiple_of(Time::from_s(1).ns());
        logs.gaps.has_coarse_times = logs.gaps.has_audit_log
            && logs.gaps.has_name_node_log
            && logs.changes.iter().all(|(time, _)| is_whole_second(*time));
        Ok(logs)
    }

    fn read_file(&mut self, path: &Input, index: u32, malformed: &mut Malformed) -> Result<(), TraceError> {
        let unreadable = |line, error| TraceError::new(path, line, format!("cannot be read: {error}"));
        let mut lines = Lines::open(path).map_err(|error| unreadable(None, error))?.cutting_long_lines();
        let (mut has_text, mut has_time) = (false, false);
        self.has_durations = false;
        for number in 1.. {
            let Some(bytes) = lines.next_line().map_err(|error| unreadable(Some(number), error))? else { break };
            self.non_io_lines += 1;
            if is_blank(bytes) || is_comment(bytes) {
                continue;
            }
            let text = String::from_utf8_lossy(bytes);
            (has_text, has_time) = (true, has_time || line::time(&text).is_ok());
            match self.read_line(&text) {
                Ok(read) => read.into_iter().try_for_each(|read| self.reads.push(read, index))?,
                Err(cause) => {
                    malformed.skip_or_refuse(path, number, with_line(&cause, bytes))?;
                    self.non_io_lines -= 1;
                }
            }
        }
        if has_text && !has_time {
            let cause = "no line has a date and time, so it cannot be read with Hadoop's logs: leave it out";
            return Err(TraceError::new(path, None, cause.into()));
        }
        Ok(())
    }

    fn read_line(&mut self, text: &str) -> Result<Option<Read>, String> {
        if client_trace::is_its_line(text) {
            match client_trace::parse(text)? {
                Entry::Transfer(transfer) => return self.add_transfer(&transfer),
                Entry::ShortCircuit { server } => {
                    self.nodes.servers.number(server);
                    self.gaps.short_circuits += 1;
                }
                Entry::Other => {}
            }
        } else if audit::is_its_line(text) {
            self.gaps.has_audit_log = true;
            match audit::parse(text)? {
                audit::Entry::Change(change) => self.changes.push((line::time(text)?, change)),
                audit::Entry::Unfollowed => self.gaps.unfollowed_changes += 1,
                audit::Entry::Other => {}
            }
        } else if let Some(allocation) = name_node::allocation(text)? {
            let (time, block) = (line::time(text)?, self.blocks.entry(allocation.block).or_default());
            self.gaps.has_name_node_log = true;
            if block.allocated.replace(time).is_none() {
                block.pipeline =
                    allocation.pipeline.iter().map(|address| self.nodes.addresses.number(address)).collect();
                self.changes.push((time, Change::Allocate(allocation.path.into(), allocation.block)));
            }
        } else if let Some(path) = name_node::completed_path(text) {
            self.changes.push((line::time(text)?, Change::Complete(path.into())));
        } else if let Some(block) = client_trace::begun_block(text) {
            self.blocks.entry(block).or_default().is_begun = true;
        } else {
            self.stores.read(text)?;
        }
        Ok(None)
    }

    fn add_transfer(&mut self, transfer: &Transfer<'_>) -> Result<Option<Read>, String> {
        let &Transfer { end, bytes, generation, .. } = transfer;
        self.has_durations |= transfer.duration.is_some();
        if self.has_durations && transfer.duration.is_none() {
            return Err("`duration` is missing, though the lines before have it: the line has been cut".into());
        }
        let block = self.blocks.entry(transfer.block).or_default();
        let pool = self.pools.number(transfer.pool);
        if !transfer.pool.is_empty() && *block.pool.get_or_insert(pool) != pool {
            return Err(
                "its block's id also occurs in another block pool: give the lines of one pool (`BP-...`)".into()
            );
        }
        self.non_io_lines -= 1;
        let longest = if transfer.is_write { MAX_WRITE_DURATION } else { MAX_READ_DURATION };
        let duration = transfer.duration.filter(|&duration| duration <= longest);
        self.gaps.without_duration += u64::from(duration.is_none());
        let start = line::minus(end, duration.unwrap_or_default());
        let (server, host) = self.nodes.add(transfer.server, transfer.address);
        let peer_host = self.nodes.host(transfer.peer);
        if bytes == 0 {
            return Ok(None);
        }
        self.span = Some(self.span.map_or((start, end), |span| (span.0.min(start), span.1.max(end))));
        if transfer.is_write {
            let address = self.nodes.addresses.number(transfer.address);
            push_tightly(
                &mut block.replicas,
                Replica { generation, start, end, bytes, server, address, host, sender_host: peer_host },
            );
            return Ok(None);
        }
        self.gaps.has_reads = true;
        self.gaps.without_offset += u64::from(transfer.offset.is_none());
        let (offset, client) = (transfer.offset.unwrap_or(0), self.clients.add(transfer.client, bytes));
        block.read_reach_bytes = block.read_reach_bytes.max(offset + bytes);
        let block = transfer.block;
        Ok(Some(Read { start, end, block, offset, sent_bytes: bytes, server, client_host: peer_host, client }))
    }
}
