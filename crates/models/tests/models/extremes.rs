//! Every key of every model, at values that no one should give it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*, hbase::keyed};

fn values_of(unit: &str) -> Vec<Value> {
    let values = match unit {
        "count" => json!([0, 1, -1, u32::MAX, i64::MAX]),
        "number" => json!([0, -1, 1e-300, 1e300]),
        "size" => json!([0, 1, 4097, "1 PiB", i64::MAX]),
        "duration" => json!([0, "1 ns", "100000 d"]),
        "bandwidth" => json!(["0 B/s", "1 kB/s", "1000 PB/s"]),
        "share" => json!([0, 1, 1e-12]),
        _ => json!([]),
    };
    values.as_array().unwrap().clone()
}

/// The error of a few requests through one model, above `ideal` unless it is a device.
fn refusal(model: &str, keys: Value) -> Option<String> {
    let mut tables = json!({ "it": with(json!({ "model": model }), keys) });
    match model {
        "ideal" | "simple-disk" | "hdd" | "smr" | "ssd" | "pmem" | "cloud-volume" => {}
        "zone-log" => tables["hdd"] = json!({ "capacity": "1 GiB", "zone_size": "1 MiB" }),
        "object-cache" => tables["ideal"] = json!({}),
        "replicate" => tables = with(tables, json!({ "hbase": {}, "ideal": {} })),
        _ => tables["ideal"] = json!({ "capacity": "10 GiB", "latency": "1 ms" }),
    }
    let run = Run::closed(2, tables);
    let ran = match model {
        "hbase" | "rocksdb" | "replicate" | "object-cache" => {
            let requests = [Op::Put, Op::Get, Op::Put, Op::Scan].map(|op| keyed(op, 5, 8, 1000));
            run.taking(Interface::KeyValue).try_of(&mut Vec::from(requests).into_iter())
        }
        "hdfs" | "namespace" | "volumes" | "filestore" | "extent-fs" | "ext4" | "xfs" | "nova" | "cow-fs"
        | "betrfs" => {
            let rest = vec![on(Op::Fsync, "a"), step(Op::Read, "old", 10, 9000), on(Op::Delete, "a")];
            run.try_files([whole_file("a", 2, 9000), rest].concat())
        }
        _ => {
            let requests = [Op::Write, Op::Read, Op::Write, Op::Discard].map(|op| request(op, 512, 9216));
            run.try_of(&mut Vec::from(requests).into_iter())
        }
    };
    ran.err()
}

#[test]
fn extreme_values_run_or_are_refused_by_name() {
    let (registry, mut faults) = (stacksim_models::registry(), Vec::new());
    for model in registry.models() {
        assert_eq!(refusal(model.name, json!({})), None, "{}", model.name);
        for (key, value) in
            (model.keys)().iter().flat_map(|key| values_of(&key.unit).into_iter().map(move |value| (key, value)))
        {
            let keys = key.name.rsplit('.').fold(value, |inner, name| json!({ name: inner }));
            match catch_unwind(AssertUnwindSafe(|| refusal(model.name, keys.clone()))) {
                Err(_) => faults.push(format!("{} {keys} panics", model.name)),
                Ok(Some(error))
                    if !error.contains("layers.it") && !error.starts_with("it failed")
                        || error.contains("fault in the model") =>
                {
                    faults.push(format!("{} {keys}: {error}", model.name))
                }
                Ok(_) => {}
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
