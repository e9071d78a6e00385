//! Each policy against a twin that is written for plainness, with lists whose first page is the oldest.

use proptest::prelude::*;
use serde_json::json;
use stacksim_core::*;

use crate::{harness::*, random_stacks::seeded};

pub const POLICIES: [&str; 9] = ["lru", "fifo", "clock", "sieve", "arc", "2q", "s3-fifo", "lfu", "belady"];

fn take(list: &mut Vec<u64>, page: u64) -> bool {
    list.iter().position(|&other| other == page).map(|place| list.remove(place)).is_some()
}

fn remember(ghosts: &mut Vec<u64>, page: u64, limit: usize) {
    ghosts.push(page);
    ghosts.drain(..ghosts.len().saturating_sub(limit));
}

/// The policies that have one list, of pages and their hits.
fn one_list_misses(policy: &str, size: usize, pages: &[u64]) -> usize {
    let (mut list, mut hand) = (Vec::<(u64, u64)>::new(), 0);
    let misses = pages.iter().enumerate().filter(|&(now, &page)| {
        if let Some(place) = list.iter().position(|entry| entry.0 == page) {
            list[place].1 += 1;
            if matches!(policy, "lru" | "lfu") {
                list[place..].rotate_left(1);
            }
            return false;
        }
        if list.len() == size {
            while policy == "clock" && std::mem::take(&mut list[0].1) > 0 {
                list.rotate_left(1);
            }
            while policy == "sieve" && std::mem::take(&mut list[hand].1) > 0 {
                hand = (hand + 1) % size;
            }
            let next_use =
                |place: &usize| pages[now..].iter().position(|&later| later == list[*place].0).unwrap_or(usize::MAX);
            let victim = match policy {
                "lfu" => (0..size).min_by_key(|&place| list[place].1).unwrap(),
                "belady" => (0..size).max_by_key(next_use).unwrap(),
                _ => hand,
            };
            list.remove(victim);
            hand = if hand == list.len() { 0 } else { hand };
        }
        list.push((page, 0));
        true
    });
    misses.count()
}

fn arc_misses(size: usize, pages: &[u64]) -> usize {
    let ([mut t1, mut t2, mut b1, mut b2], mut target) = ([const { Vec::new() }; 4], 0.0f64);
    let misses = pages.iter().filter(|&&page| {
        if take(&mut t1, page) || take(&mut t2, page) {
            t2.push(page);
            return false;
        }
        let (ratio, in_b1, in_b2) = (b2.len() as f64 / b1.len() as f64, b1.contains(&page), b2.contains(&page));
        if in_b1 {
            target = (target + ratio.max(1.0)).min(size as f64);
        } else if in_b2 {
            target = (target - (b1.len() as f64 / b2.len() as f64).max(1.0)).max(0.0);
        } else if t1.len() == size {
            t1.remove(0);
        } else if t1.len() + b1.len() == size {
            b1.remove(0);
        } else if t1.len() + t2.len() + b1.len() + b2.len() == 2 * size {
            b2.remove(0);
        }
        if t1.len() + t2.len() == size {
            let is_over = t1.len() as f64 > target || in_b2 && t1.len() as f64 == target;
            if !t1.is_empty() && is_over || t2.is_empty() { b1.push(t1.remove(0)) } else { b2.push(t2.remove(0)) }
        }
        if take(&mut b1, page) || take(&mut b2, page) {
            t2.push(page)
        } else {
            t1.push(page)
        }
        true
    });
    misses.count()
}

fn two_queue_misses(size: usize, pages: &[u64]) -> usize {
    let [mut first, mut main, mut ghosts] = [const { Vec::new() }; 3];
    let misses = pages.iter().filter(|&&page| {
        if take(&mut main, page) {
            main.push(page);
            return false;
        } else if first.contains(&page) {
            return false;
        }
        let has_returned = take(&mut ghosts, page);
        if first.len() + main.len() == size {
            if first.len() > size / 4 {
                remember(&mut ghosts, first.remove(0), size / 2)
            } else {
                drop(main.drain(..1))
            }
        }
        if has_returned {
            remember(&mut main, page, size - size / 4)
        } else {
            first.push(page)
        }
        true
    });
    misses.count()
}

fn s3_fifo_misses(size: usize, pages: &[u64]) -> usize {
    let ([mut small, mut main], mut ghosts) = ([const { Vec::<(u64, u8)>::new() }; 2], Vec::new());
    let (small_size, mut has_evicted) = ((size / 10).max(1), false);
    let misses = pages.iter().filter(|&&page| {
        if let Some(entry) = small.iter_mut().chain(&mut main).find(|entry| entry.0 == page) {
            entry.1 = 3.min(entry.1 + 1);
            return false;
        }
        let has_returned = take(&mut ghosts, page);
        let from_small = main.len() <= size - small_size;
        while small.len() + main.len() == size {
            has_evicted = true;
            match if from_small && !small.is_empty() { (true, small.remove(0)) } else { (false, main.remove(0)) } {
                (true, (old, 2..)) => main.push((old, 0)),
                (true, (old, _)) => remember(&mut ghosts, old, size * 9 / 10),
                (false, (old, hits)) => main.extend((hits > 0).then(|| (old, hits - 1))),
            }
        }
        if has_returned || !has_evicted && small.len() >= small_size {
            main.push((page, 0))
        } else {
            small.push((page, 0))
        }
        true
    });
    misses.count()
}

proptest! {
    #![proptest_config(seeded(150))]
    #[test]
    fn each_policy_misses_as_its_plain_twin_in_either_tier(
        size in prop_oneof![1..5usize, 1..50usize],
        runs in prop::collection::vec((prop_oneof![0..8u64, 0..70u64], prop_oneof![4 => 1..3u64, 1 => 1..40u64]), 1..250),
    ) {
        let pages: Vec<_> = runs.iter().flat_map(|&(first, count)| first..first + count).collect();
        let reads: Vec<_> = runs.iter().map(|(first, count)| request(Op::Read, first * 4096, count * 4096)).collect();
        for policy in POLICIES {
            let expected = match policy {
                "arc" => arc_misses(size, &pages),
                "2q" => two_queue_misses(size, &pages),
                "s3-fifo" => s3_fifo_misses(size, &pages),
                _ => one_list_misses(policy, size, &pages),
            };
            let in_memory = json!({ "cache": { "size": size * 4096, "policy": policy }, "ideal": {} });
            let on_flash = json!({
                "cache": { "size": 0, "flash": "fast", "flash_policy": policy }, "ideal": {}, "fast": { "model": "ideal", "capacity": size * 4096 },
            });
            for tables in [in_memory, on_flash] {
                let outcome = Run::closed(1, tables).of(reads.clone());
                prop_assert_eq!(stat(&outcome, "cache", "misses") as usize, expected, "{}", policy);
                prop_assert!(!warns(&outcome, "foresaw"));
            }
        }
    }
}
