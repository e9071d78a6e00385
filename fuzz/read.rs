//! Reads any bytes as the format that the target is named after, and replays what is accepted.

#![no_main]

use serde_json::json;
use stacksim_core::{Chains, Objects, config::to_keys};
use stacksim_workloads::WorkloadPlan;

const MAX_REQUESTS: usize = 2000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("a temporary file");
    let layout = json!({"time": 1, "time_unit": "ms", "op": "kind", "read": "rd", "offset": 3, "offset_unit": 512, "size": 4});
    let keys = match env!("CARGO_BIN_NAME") {
        "any" => json!({"trace": file.path()}),
        "csv" => json!({"trace": file.path(), "csv": layout}),
        "ycsb" => json!({"generator": "kv", "ycsb": file.path()}),
        format => json!({"trace": file.path(), "format": format, "skip_malformed": bytes.len() % 2 == 0}),
    };
    let Ok(plan) = WorkloadPlan::new(&to_keys(&keys), &|_| "".into()) else { return };
    let (mut workload, mut objects, mut chains) = (plan.start(1), Objects::default(), Chains::default());
    std::iter::from_fn(|| workload.next_arrival(&mut objects, &mut chains).ok()?).take(MAX_REQUESTS).for_each(drop);
});
