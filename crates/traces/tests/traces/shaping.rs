//! Mixing, sampling and sorting.

use std::collections::HashSet;

use serde_json::json;
use stacksim_core::Op;

use crate::harness::*;

#[test]
fn a_mix_is_merged_by_time_with_addresses_apart() {
    let part = |rate, read_share| json!({"generator": "synthetic", "requests": 100, "rate": rate, "span": "1 MiB", "read_share": read_share});
    let mixed = replay(&[], json!({"mix": [part(10, 1), part(30, 0)]}), None).unwrap().rows();
    assert!(mixed.len() == 200 && mixed.is_sorted_by_key(|row| row.0));
    assert!(mixed.iter().all(|row| (row.1 == Op::Write) == (row.2 >= 1 << 20)));
}

#[test]
fn a_sample_keeps_every_request_for_its_share_of_the_addresses() {
    let keys = json!({"generator": "synthetic", "requests": 3 * 2560, "span": "10 MiB", "pattern": "sequential", "sample": 0.1, "warmup": 0});
    let offsets = replay(&[], keys, None).unwrap().offsets();
    assert_eq!((offsets.len(), HashSet::<_>::from_iter(&offsets).len()), (3 * 256, 256));
    assert!(offsets.iter().all(|&offset| offset < 1 << 20));
}

#[test]
fn any_disorder_is_sorted_when_asked() {
    let rows: String = (0..10_000).rev().map(|second| format!("{second},read,{second},1\n")).collect();
    let sorted = read(&format!("time,op,offset,size\n{rows}"), json!({"sort": true}));
    assert_eq!(sorted.offsets(), Vec::from_iter(0..10_000));
}
