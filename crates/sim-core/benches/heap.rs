//! The yardstick for the kernel: a bare binary heap of 64 pending events, each of which schedules another.

use std::{cmp::Reverse, collections::BinaryHeap, hint::black_box, time::Instant};

use stacksim_core::random::mix;

const PENDING: u64 = 64;
const EVENTS: u64 = 50_000_000;

fn main() {
    let delay_ns = |event: u64| mix(event) % 1_000_000;
    let mut heap: BinaryHeap<_> = (0..PENDING).map(|event| Reverse((delay_ns(event), event))).collect();
    let start = Instant::now();
    for event in PENDING..EVENTS {
        let Reverse((now_ns, _)) = black_box(heap.pop().unwrap());
        heap.push(Reverse((now_ns + delay_ns(event), event)));
    }
    println!("{:.1} ns an event", start.elapsed().as_nanos() as f64 / EVENTS as f64);
}
