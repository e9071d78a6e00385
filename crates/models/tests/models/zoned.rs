use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

const ZONE: u64 = 256 * KIB;

fn device(model: &str) -> Value {
    json!({ "model": model, "capacity": 1000 * ZONE, "zone_size": ZONE, "max_open_zones": 2 })
}

#[test]
fn a_zone_takes_writes_only_at_its_pointer() {
    for model in ["hdd", "ssd"] {
        let run = |requests: &[(Op, u64, u64)]| {
            let arrivals = Vec::from_iter(requests.iter().map(|&(op, offset, length)| request(op, offset, length)));
            Run::closed(1, json!({ "drive": device(model) })).try_of(&mut arrivals.into_iter())
        };
        let (first, reset) = ((Op::Write, 0, 4096), (Op::Discard, 0, ZONE));
        assert_eq!(stat(&run(&[first, (Op::Write, 4096, ZONE), reset, first]).unwrap(), "drive", "zone_resets"), 1.0);
        assert!(run(&[first, first]).unwrap_err().contains("misses zone 0's write pointer, at byte 4096"));
        assert!(run(&[first, (Op::Discard, 0, 4096), first]).is_err());
        assert!(
            run(&[first, (Op::Write, ZONE, 512), (Op::Write, 2 * ZONE, 512)]).unwrap_err().contains("max_open_zones")
        );
    }
}

#[test]
fn conventional_zones_take_any_write() {
    let tables = json!({ "drive": with(device("hdd"), json!({ "conventional_zones": 4 })) });
    assert_eq!(Run::closed(1, tables).of(uniform(Op::Write, 100, 4096, 4 * ZONE)).workload.traffic.writes, 100);
}

#[test]
fn the_zone_log_amplifies_as_greedy_cleaning_does_in_theory_and_the_drive_not_at_all() {
    let run = Run::closed(
        4,
        json!({ "zone-log": { "spare": 0.25 }, "ssd": with(device("ssd"), json!({ "write_buffer": 0 })) }),
    );
    let outcome = run.after(150_000).of(uniform(Op::Write, 250_000, 4096, 750 * ZONE));
    assert_near(outcome.write_amplification.unwrap(), crate::ssd::greedy_theory(1.0 / 0.75, 64.0), 0.03);
    assert_near(outcome.layers["ssd"].write_amplification.unwrap(), 1.0, 1e-9);
    assert!(stat(&outcome, "ssd", "erases") > 0.0);
}

#[test]
fn overwriting_in_order_moves_nothing() {
    let run = Run::closed(4, json!({ "zone-log": {}, "scheduler": {}, "hdd": device("hdd") }));
    let outcome = run.of([(); 2].map(|()| sequential(Op::Write, 900, ZONE, 0)).concat());
    assert!(
        outcome.layers["zone-log"].write_amplification == Some(1.0)
            && stat(&outcome, "zone-log", "cleaned_zones") > 1000.0
    );
}
