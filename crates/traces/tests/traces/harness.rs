use serde_json::Value;
use stacksim_core::*;
use stacksim_traces::TraceFiles;
use stacksim_workloads::WorkloadPlan;

pub struct Replayed {
    pub plan: WorkloadPlan,
    pub arrivals: Vec<Arrival>,
    pub objects: Objects,
    /// The name that each request's file had then.
    names: Vec<String>,
}

impl Replayed {
    pub fn rows(&self) -> Vec<(u64, Op, u64, u64)> {
        self.arrivals
            .iter()
            .map(|Arrival { request, time }| (time.ns(), request.op, request.offset, request.length))
            .collect()
    }

    /// Each file request as `op path offset+length`.
    pub fn file_rows(&self) -> Vec<String> {
        let row = |(Arrival { request, .. }, path): (&Arrival, &String)| {
            let range =
                if request.length > 0 { format!(" {}+{}", request.offset, request.length) } else { String::new() };
            format!("{:?} {path}{range}", request.op).to_lowercase()
        };
        self.arrivals.iter().zip(&self.names).map(row).collect()
    }

    pub fn offsets(&self) -> Vec<u64> {
        self.arrivals.iter().map(|arrival| arrival.request.offset).collect()
    }
}

/// The files are called `0.txt`, `1.txt` and so on.
pub fn replay(files: &[&[u8]], keys: Value, capacity_bytes: Option<u64>) -> Result<Replayed, String> {
    let folder = tempfile::tempdir().unwrap();
    for (index, contents) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.txt")), contents).unwrap();
    }
    let mut table = keys.as_object().unwrap().clone();
    table.extend((!files.is_empty()).then(|| ("trace".into(), "*.txt".into())));
    let mut plan = WorkloadPlan::new(&table, &|_| folder.path().into()).map_err(|error| error.to_string())?;
    plan.fit(Shape { capacity_bytes, ..Shape::default() }, "disk").map_err(|error| error.to_string())?;
    let (mut workload, mut objects, mut chains) = (plan.start(1), Objects::default(), Chains::default());
    let (mut arrivals, mut names) = (Vec::new(), Vec::new());
    while let Some(arrival) = workload.next_arrival(&mut objects, &mut chains).unwrap() {
        let file = objects.get(arrival.request.object()).filter(|_| plan.demand().interface == Interface::File);
        names.push(file.map_or(String::new(), |file| file.name.to_string()));
        arrivals.push(arrival);
    }
    drop(workload);
    Ok(Replayed { plan, arrivals, objects, names })
}

pub fn read(text: &str, keys: Value) -> Replayed {
    replay(&[text.as_bytes()], keys, None).unwrap()
}

#[track_caller]
pub fn assert_refused(text: &str, keys: Value, words: &[&str]) {
    let message = replay(&[text.as_bytes()], keys, Some(1 << 20)).err().expect("it must be refused");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A file with `contents`, which lasts as long as the folder.
pub fn files_of(contents: &[u8]) -> (TraceFiles, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace"), contents).unwrap();
    (TraceFiles::new(&config::to_keys(&serde_json::json!({"trace": folder.path().join("trace")}))).unwrap(), folder)
}
