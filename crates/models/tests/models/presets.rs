//! Each preset against its datasheet. Its `source` says which figures were fitted.

use serde_json::json;
use stacksim_core::*;

use crate::harness::*;

const GB: u64 = 1_000_000_000;

fn requests_per_s(preset: &str, depth: u32, requests: Vec<Arrival>) -> f64 {
    let drive = json!({ "preset": preset });
    let (warm_up, count) = (requests.len() as u64 / 3, requests.len() as u64);
    (count - warm_up) as f64 / Run::closed(depth, json!({ "drive": drive })).after(warm_up).of(requests).elapsed_s
}

#[track_caller]
fn assert_all_near(figures: impl IntoIterator<Item = (String, f64, f64)>, share: f64) {
    let figures = Vec::from_iter(figures);
    figures.iter().for_each(|(name, simulated, stated)| println!("{name}: {simulated:.0} against {stated}"));
    figures.iter().for_each(|(_, simulated, stated)| assert_near(*simulated, *stated, share));
}

#[test]
fn streams_run_at_the_stated_rates() {
    let stated = [
        ("exos-x20", 285.0, 285.0),
        ("ultrastar-hc650", 250.0, 250.0),
        ("samsung-870-evo", 560.0, 530.0),
        ("samsung-990-pro", 7450.0, 6900.0),
        ("samsung-pm9a3", 6800.0, 2700.0),
    ];
    let figure = |preset, op, mb_per_s| {
        let (depth, count) = if mb_per_s < 300.0 { (4, 18_000) } else { (32, 6000) };
        (
            format!("{preset} {op:?}"),
            requests_per_s(preset, depth, sequential(op, count, 128 * KIB, 0)) * 0.131_072,
            mb_per_s,
        )
    };
    assert_all_near(
        stated
            .into_iter()
            .flat_map(|(preset, read, write)| [figure(preset, Op::Read, read), figure(preset, Op::Write, write)]),
        0.05,
    );
}

/// A data-centre drive's peak of writes is rated in its steady state. That is slow to set up, and left to `validate`.
#[test]
fn random_requests_run_at_the_stated_rates() {
    let stated = [
        ("exos-x20", Op::Read, 16, 20_000 * GB, 168.0),
        ("exos-x20", Op::Write, 16, 20_000 * GB, 550.0),
        ("samsung-870-evo", Op::Read, 1, 8 * GB, 13e3),
        ("samsung-870-evo", Op::Write, 1, 8 * GB, 36e3),
        ("samsung-870-evo", Op::Read, 32, 8 * GB, 98e3),
        ("samsung-870-evo", Op::Write, 32, 8 * GB, 88e3),
        ("samsung-990-pro", Op::Read, 512, 8 * GB, 1.40e6),
        ("samsung-990-pro", Op::Write, 512, 8 * GB, 1.55e6),
        ("samsung-pm9a3", Op::Read, 256, 1920 * GB, 740e3),
        ("samsung-pm9a3", Op::Read, 1, 1920 * GB, 1e6 / 80.0),
        ("samsung-pm9a3", Op::Write, 1, 1920 * GB, 1e6 / 30.0),
    ];
    let figures = stated.map(|(preset, op, depth, span, iops)| {
        let count = if iops < 1000.0 { 6000 } else { 60_000 };
        (format!("{preset} {op:?} at {depth}"), requests_per_s(preset, depth, uniform(op, count, 4096, span)), iops)
    });
    assert_all_near(figures, 0.05);
}

#[test]
fn a_preset_at_another_capacity_is_warned_of() {
    let tables = json!({ "drive": { "preset": "st8000as0002", "capacity": "4 TB" } });
    assert!(warns(&Run::closed(1, tables).of(sequential(Op::Read, 1, MIB, 0)), "persistent_cache"));
}
