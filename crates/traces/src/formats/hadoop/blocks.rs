//! What is known about each block, and how its replicas' lines become one write.

use std::cmp::Reverse;

use stacksim_core::Time;

/// A DataNode's line about a block that it has written.
#[derive(Clone, Copy)]
pub(super) struct Replica {
    pub generation: u64,
    pub start: Time,
    pub end: Time,
    /// The whole block's, even after an append.
    pub bytes: u64,
    pub server: u32,
    pub address: u32,
    pub host: u32,
    pub sender_host: u32,
}

#[derive(Default)]
pub(super) struct Block {
    pub pool: Option<u32>,
    pub replicas: Vec<Replica>,
    /// When the NameNode allocated it, and the addresses that it chose.
    pub allocated: Option<Time>,
    pub pipeline: Box<[u32]>,
    /// Whether a DataNode said that it began to take it.
    pub is_begun: bool,
    /// No read ends beyond this.
    pub read_reach_bytes: u64,
    /// Its file, and where it begins there.
    pub place: Option<(u32, u64)>,
    pub writes: Vec<Write>,
}

/// The bytes that one generation added to a block, and the time over which they are replayed.
#[derive(Clone, Copy)]
pub(super) struct Write {
    pub offset: u64,
    pub bytes: u64,
    pub start: Time,
    pub end: Time,
}

/// The time at which byte `position` of `bytes` passes, if they flow evenly from `start` to `end`.
pub(super) fn time_at(start: Time, end: Time, position: u64, bytes: u64) -> Time {
    let ns = u128::from((end - start).ns()) * u128::from(position) / u128::from(bytes.max(1));
    start + Time::from_ns(ns as u64)
}

/// For the short lists that every block or file has, where room to grow would double the memory.
pub(super) fn push_tightly<T>(list: &mut Vec<T>, item: T) {
    list.reserve_exact(1);
    list.push(item);
}

impl Block {
    pub fn written_bytes(&self) -> Option<u64> {
        self.writes.last().map(|write| write.offset + write.bytes)
    }

    /// A time by which the replay has written everything before `end`.
    pub fn written_by(&self, end: u64) -> Time {
        let write = self.writes.iter().rfind(|write| write.offset < end);
        write.map_or(Time::ZERO, |write| {
            time_at(write.start, write.end, (end - write.offset).min(write.bytes), write.bytes)
        })
    }

    /// Takes the replicas' lines, and gives each generation that made the block longer, with its pipeline.
    pub fn take_writes(&mut self) -> Vec<(Write, Vec<Replica>)> {
        let mut replicas = std::mem::take(&mut self.replicas);
        replicas.sort_unstable_by_key(|replica| (replica.generation, replica.server, Reverse(replica.bytes)));
        replicas.dedup_by_key(|replica| (replica.generation, replica.server));
        let (mut writes, mut offset) = (Vec::<(Write, Vec<Replica>)>::new(), 0);
        for generation in replicas.chunk_by(|a, b| a.generation == b.generation) {
            let length = generation.iter().map(|replica| replica.bytes).max().unwrap_or(0);
            if length > offset {
                // An append keeps the first order, since another would stand for another block.
                let first = writes.first().map(|(_, first)| first.iter().map(|replica| replica.address).collect());
                let pipeline = in_pipeline_order(generation, &first.unwrap_or_else(|| self.pipeline.to_vec()));
                let Replica { start, end, .. } = pipeline[0];
                writes.push((Write { offset, bytes: length - offset, start, end }, pipeline));
                offset = length;
            }
        }
        writes
    }
}

/// By the addresses that are `known`; else each takes from the one before; else the first is the last to finish,
/// because it waits for the others' acknowledgements.
fn in_pipeline_order(replicas: &[Replica], known: &[u32]) -> Vec<Replica> {
    let (mut left, mut ordered) = (replicas.to_vec(), Vec::<Replica>::new());
    loop {
        let rank = |replica: &Replica| {
            let follows = match ordered.last() {
                Some(last) => replica.sender_host == last.host,
                None => left.iter().all(|other| other.server == replica.server || other.host != replica.sender_host),
            };
            let place = known.iter().position(|&address| address == replica.address).unwrap_or(usize::MAX);
            (place, !follows, Reverse(replica.end), replica.start)
        };
        let Some(next) = (0..left.len()).min_by_key(|&index| rank(&left[index])) else { return ordered };
        ordered.push(left.remove(next));
    }
}
