//! Each kind of decision, made by a Python object. `docs/policies.md` describes their methods.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use pyo3::prelude::*;
use stacksim_core::{Time, config::Registry};
use stacksim_models::{
    cache::{self, Admission, Eviction, KeyEviction},
    database::{CompactionPriority, TableFile},
    device::ssd::{self, Candidate, Placement, VictimChoice},
};

use crate::hooks::{Hook, Instance};

/// Which kind it is shows only when a layer asks for its methods.
pub fn register(registry: &mut Registry, name: &'static str, maker: Py<PyAny>) {
    let maker = Arc::new(maker);
    let instances = || {
        let maker = maker.clone();
        move || Instance::new(name, &maker)
    };
    let new = instances();
    registry.add_policy_with::<dyn Eviction>(name, move |setup| {
        let own = new();
        let [hit, insert, evict, remove] = ["hit", "insert", "evict", "remove"].map(|method| own.required(method));
        let policy = Evicting { hit: hit?, insert: insert?, evict: evict?, remove: remove? };
        own.start(setup.capacity_pages);
        Ok(policy.into_eviction(setup.capacity_pages))
    });
    let new = instances();
    registry.add_policy_with::<dyn Admission>(name, move |setup| {
        let own = new();
        own.start(setup.capacity_pages * setup.page_bytes);
        Ok(Box::new(Admitting(own.required("admits")?)))
    });
    let new = instances();
    registry.add_policy_with::<dyn Placement>(name, move |_| {
        let own = new();
        let (place, streams) = (own.required("place")?, own.required("streams")?.count());
        Ok(Box::new(Placing { streams, place, handle: own.optional("handle"), collected: own.optional("collected") }))
    });
    let new = instances();
    registry.add_policy_with::<dyn VictimChoice>(name, move |pages| {
        let own = new();
        let moves_cold_data = own.optional("moves_cold_data").is_none_or(|flag| flag.count() > 0);
        Ok(Box::new(Choosing { choose: own.required("choose")?, pages, moves_cold_data, candidates: BTreeMap::new() }))
    });
    let new = instances();
    registry.add_policy_with::<dyn CompactionPriority>(name, move |()| Ok(Box::new(Ranking(new().required("rank")?))));
}

struct Evicting {
    hit: Hook,
    insert: Hook,
    evict: Hook,
    remove: Hook,
}

impl KeyEviction for Evicting {
    fn hit(&mut self, key: u64, size: u64) {
        self.hit.tell((key, size));
    }

    fn insert(&mut self, key: u64, size: u64) {
        self.insert.tell((key, size));
    }

    fn evict(&mut self) -> u64 {
        self.evict.ask((), |key| key.extract())
    }

    fn remove(&mut self, key: u64) {
        self.remove.tell((key,));
    }

    fn on_stranger(&mut self, key: u64) -> ! {
        self.evict.refuse(&format!("{key}, which the cache does not hold"))
    }
}

#[pyclass(frozen, get_all)]
struct Offer {
    time_s: f64,
    key: u64,
    page: u64,
    pages: u64,
    size: u64,
    hits: Option<u32>,
    hint: Option<String>,
}

struct Admitting(Hook);

impl Admission for Admitting {
    fn admits(&mut self, _: Time, _: u64, _: Range<u64>) -> bool {
        true
    }

    fn admits_offer(&mut self, offer: &cache::Offer<'_>) -> bool {
        let cache::Offer { now, object: key, ref pages, bytes: size, hits, hint, .. } = *offer;
        let (page, pages, hint) = (pages.start, pages.end - pages.start, hint.map(String::from));
        self.0.ask((Offer { time_s: now.s(), key, page, pages, size, hits, hint },), |answer| answer.extract())
    }
}

#[pyclass(frozen, get_all)]
struct Write {
    page: u64,
    pages: u64,
    handle: u8,
    moved_from: Option<u8>,
    now: u64,
}

struct Placing {
    streams: u8,
    place: Hook,
    handle: Option<Hook>,
    collected: Option<Hook>,
}

impl Placement for Placing {
    fn streams(&self) -> u8 {
        self.streams
    }

    fn handle(&mut self, causes: &[String]) -> u8 {
        self.handle.as_ref().map_or(0, |hook| hook.ask((causes.to_vec(),), |handle| handle.extract()))
    }

    fn place(&mut self, ssd::Write { page, pages, handle, moved_from, now, .. }: ssd::Write) -> u8 {
        match self.place.ask((Write { page, pages, handle, moved_from, now },), |stream| stream.extract()) {
            stream if stream < self.streams => stream,
            stream => self.place.refuse(&format!("stream {stream}, and `streams` is {}", self.streams)),
        }
    }

    fn collected(&mut self, stream: u8, age: u64) {
        self.collected.iter().for_each(|hook| hook.tell((stream, age)));
    }
}

#[pyclass(frozen, get_all)]
struct Block {
    number: u32,
    pages: u32,
    valid_pages: u32,
    age: u64,
}

struct Choosing {
    choose: Hook,
    pages: u32,
    moves_cold_data: bool,
    /// From the oldest.
    candidates: BTreeMap<u64, Candidate>,
}

impl VictimChoice for Choosing {
    fn insert(&mut self, candidate: Candidate) {
        self.candidates.insert(candidate.filled_at, candidate);
    }

    fn remove(&mut self, candidate: Candidate) {
        self.candidates.remove(&candidate.filled_at);
    }

    fn moves_cold_data(&self) -> bool {
        self.moves_cold_data
    }

    fn choose(&mut self, blocks_filled: u64) -> Option<u32> {
        let block = |own: &Candidate| Block {
            number: own.block,
            pages: self.pages,
            valid_pages: own.valid_pages,
            age: blocks_filled - own.filled_at,
        };
        let blocks = Some(Vec::from_iter(self.candidates.values().map(block))).filter(|blocks| !blocks.is_empty())?;
        let number = self.choose.ask((blocks,), |chosen| Ok(chosen.cast::<Block>()?.get().number));
        let is_offered = self.candidates.values().any(|own| own.block == number);
        if is_offered { Some(number) } else { self.choose.refuse("a block that it was not offered") }
    }
}

#[pyclass(frozen, get_all)]
struct File {
    level: usize,
    size: u64,
    compensated_size: u64,
    overlap_ratio: f64,
    oldest_flush: u64,
    newest_flush: u64,
    first_key: u64,
    last_key: u64,
}

struct Ranking(Hook);

impl CompactionPriority for Ranking {
    fn rank(&self, file: &TableFile) -> f64 {
        let TableFile {
            level,
            bytes: size,
            compensated_bytes,
            oldest_flush,
            newest_flush,
            keys: [first_key, last_key],
            ..
        } = *file;
        let (compensated_size, overlap_ratio) = (compensated_bytes, file.overlap_ratio as f64 / 1024.0);
        let file =
            File { level, size, compensated_size, overlap_ratio, oldest_flush, newest_flush, first_key, last_key };
        self.0.ask((file,), |rank| rank.extract())
    }
}
