//! The regions of all machines, and the flushes and compactions that change their files.
//!
//! A region has one main file and some small ones. Every few flushes are merged into one file. Major compactions take
//! the regions in turn, and drop as many old bytes as were flushed, so the store keeps its size.

use rand::RngExt;
use rand_distr::Poisson;
use stacksim_core::{Chain, Chains, Class, Flags, Object, ObjectId, Objects, Op, Time, random::Stream};

use super::{
    Messages,
    agenda::{Agenda, Task},
    figures::*,
    rows::log_normal_bytes,
};

#[derive(Clone, Copy)]
struct File {
    id: ObjectId,
    bytes: u64,
}

struct Region {
    main: ObjectId,
    /// Gets read `old_main` until `main_ready`.
    old_main: ObjectId,
    main_ready: Time,
    /// Oldest first. The last `unmerged` come straight from flushes.
    small: Vec<File>,
    unmerged: usize,
    /// A region does one job at a time, so no job reads a file that is still being written.
    busy_until: Time,
}

pub(super) struct Store {
    /// Machine by machine. A region's index is its placement group.
    regions: Vec<Region>,
    regions_per_node: usize,
    nodes: usize,
    main_bytes: u64,
    flush_median_bytes: f64,
    majors_begun: usize,
    files_made: u64,
    flush_chain: Chain,
    compaction_chain: Chain,
    random: Stream,
}

/// Merges write what was flushed once more, and major compactions write the rest.
const MAJOR_BYTES_PER_S: f64 = COMPACTION_WRITE_BYTES_PER_S - FLUSH_BYTES_PER_S;

impl Store {
    /// The store as it is after running for long.
    pub fn new(config: &Messages, main_bytes: u64, random: Stream, objects: &mut Objects, chains: &mut Chains) -> Self {
        // On average a region is half way to its next major compaction, and has half of that round's flushes.
        let region_bytes = main_bytes as f64 * (1.0 + FLUSH_BYTES_PER_S / MAJOR_BYTES_PER_S / 2.0);
        let regions_per_node = (config.data_share * NODE_STORED_BYTES / region_bytes).round().max(1.0) as usize;
        let mut store = Self {
            regions: Vec::new(),
            regions_per_node,
            nodes: config.nodes.into(),
            flush_median_bytes: FLUSH_MEDIAN_BYTES / config.file_divisor as f64,
            main_bytes,
            majors_begun: 0,
            files_made: 0,
            flush_chain: chains.activity("flush"),
            compaction_chain: chains.activity("compaction"),
            random,
        };
        let flushes_per_round = store.flushes_per_node_per_s() / store.majors_per_node_per_s();
        for index in 0..regions_per_node * store.nodes {
            let share_of_round = 1.0 - (index % regions_per_node) as f64 / regions_per_node as f64;
            let flushes = Poisson::new(flushes_per_round * share_of_round).expect("the mean is above zero");
            let flushes = store.random.sample(flushes) as usize;
            store.add_old_region(flushes, objects);
        }
        store
    }

    fn add_old_region(&mut self, flushes: usize, objects: &mut Objects) {
        let (index, unmerged) = (self.regions.len(), flushes % FLUSHES_PER_MERGE);
        let main = objects.add(self.new_file(index, Class::Rewrite).pre_existing(self.main_bytes));
        let merged = std::iter::repeat_n((FLUSHES_PER_MERGE, Class::Rewrite), flushes / FLUSHES_PER_MERGE);
        let small = merged.chain(std::iter::repeat_n((1, Class::Data), unmerged)).map(|(flushes, class)| {
            let bytes = (0..flushes).map(|_| self.draw_flush_bytes()).sum();
            File { id: objects.add(self.new_file(index, class).pre_existing(bytes)), bytes }
        });
        let small = small.collect();
        self.regions.push(Region {
            main,
            old_main: main,
            main_ready: Time::ZERO,
            small,
            unmerged,
            busy_until: Time::ZERO,
        });
    }

    pub fn regions_per_node(&self) -> usize {
        self.regions_per_node
    }

    pub fn flushes_per_node_per_s(&self) -> f64 {
        FLUSH_BYTES_PER_S / (self.flush_median_bytes * (FLUSH_SIGMA * FLUSH_SIGMA / 2.0).exp())
    }

    pub fn majors_per_node_per_s(&self) -> f64 {
        MAJOR_BYTES_PER_S / self.main_bytes as f64
    }

    /// The file that a get reads `now`.
    #[inline]
    pub fn main_file(&self, node: u16, region: usize, now: Time) -> ObjectId {
        let region = &self.regions[usize::from(node) * self.regions_per_node + region];
        if now < region.main_ready { region.old_main } else { region.main }
    }

    /// Plans the flush of a random region, and the merge that it may call for.
    pub fn flush(&mut self, now: Time, objects: &mut Objects, agenda: &mut Agenda) {
        let (index, bytes) = (self.random.random_range(0..self.regions.len()), self.draw_flush_bytes());
        let file = File { id: objects.add(self.new_file(index, Class::Data)), bytes };
        let (task, region) = (self.task(index, self.flush_chain), &mut self.regions[index]);
        let mut time = now.max(region.busy_until);
        agenda.add(time, task.request(Op::Create, file.id));
        for (offset, length) in pieces(bytes) {
            agenda.add(time, task.transfer(Op::Write, file.id, offset, length));
            time += STREAM_GAP;
        }
        agenda.add(time, task.request(Op::Close, file.id));
        region.busy_until = time + HANDOVER;
        region.small.push(file);
        region.unmerged += 1;
        if region.unmerged == FLUSHES_PER_MERGE {
            let first = region.small.len() - FLUSHES_PER_MERGE;
            let bytes = region.small[first..].iter().map(|file| file.bytes).sum();
            let merged = self.compact(index, first, bytes, now, objects, agenda);
            self.regions[index].small.push(merged);
        }
    }

    /// Plans the next major compaction. The machines take turns, as do the regions of each.
    pub fn compact_major(&mut self, now: Time, objects: &mut Objects, agenda: &mut Agenda) {
        let (node, turn) = (self.majors_begun % self.nodes, self.majors_begun / self.nodes);
        self.majors_begun += 1;
        let index = node * self.regions_per_node + turn % self.regions_per_node;
        let region = &mut self.regions[index];
        region.small.push(File { id: region.main, bytes: self.main_bytes });
        let main = self.compact(index, 0, self.main_bytes, now, objects, agenda).id;
        let region = &mut self.regions[index];
        (region.old_main, region.main, region.main_ready) = (region.main, main, region.busy_until);
    }

    /// Replaces a region's listed files, from `first` on, with one of `bytes`. That is ready at `busy_until`.
    fn compact(
        &mut self,
        index: usize,
        first: usize,
        bytes: u64,
        now: Time,
        objects: &mut Objects,
        agenda: &mut Agenda,
    ) -> File {
        let output = objects.add(self.new_file(index, Class::Rewrite));
        let (task, region) = (self.task(index, self.compaction_chain), &mut self.regions[index]);
        let input_bytes: u64 = region.small[first..].iter().map(|file| file.bytes).sum();
        let (mut time, mut read_bytes, mut writes) = (now.max(region.busy_until), 0, pieces(bytes).peekable());
        agenda.add(time, task.request(Op::Create, output));
        for input in &region.small[first..] {
            for (offset, length) in pieces(input.bytes) {
                agenda.add(
                    time,
                    task.transfer(Op::Read, input.id, offset, length).with(Flags::REWRITE | Flags::OWN_CHECKSUMS),
                );
                time += STREAM_GAP;
                read_bytes += length;
                let made_bytes = (u128::from(read_bytes) * u128::from(bytes) / u128::from(input_bytes)) as u64;
                while let Some((offset, length)) = writes.next_if(|(offset, length)| offset + length <= made_bytes) {
                    agenda.add(time, task.transfer(Op::Write, output, offset, length).with(Flags::REWRITE));
                }
            }
        }
        agenda.add(time, task.request(Op::Close, output));
        (region.busy_until, region.unmerged) = (time + HANDOVER, 0);
        for input in region.small.drain(first..) {
            agenda.add(region.busy_until + HANDOVER, task.request(Op::Delete, input.id));
        }
        File { id: output, bytes }
    }

    fn task(&self, index: usize, chain: Chain) -> Task {
        Task { node: (index / self.regions_per_node) as u16, chain }
    }

    fn draw_flush_bytes(&mut self) -> u64 {
        log_normal_bytes(self.flush_median_bytes, FLUSH_SIGMA, &mut self.random)
    }

    fn new_file(&mut self, index: usize, class: Class) -> Object {
        self.files_made += 1;
        let mut file = Object::file(ObjectId::ROOT, format!("hfile-{}", self.files_made));
        (file.group, file.class) = (Some(index as u32), class);
        file
    }
}

/// The offset and length of each request that streams a whole file.
fn pieces(file_bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    let offsets = (0..file_bytes).step_by(STREAM_REQUEST_BYTES as usize);
    offsets.map(move |offset| (offset, STREAM_REQUEST_BYTES.min(file_bytes - offset)))
}
