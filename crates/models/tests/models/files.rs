//! File workloads written out step by step.

use std::collections::HashMap;

use stacksim_core::*;

#[derive(Debug, Clone)]
pub struct Step {
    pub arrival: Arrival,
    pub path: String,
    /// The source of a clone, or the new name of a rename.
    pub other: Option<String>,
    pub activity: &'static str,
}

pub fn step(op: Op, path: &str, offset: u64, length: u64) -> Step {
    Step { arrival: crate::harness::request(op, offset, length), path: path.into(), other: None, activity: "user" }
}

pub fn on(op: Op, path: &str) -> Step {
    step(op, path, 0, 0)
}

/// Creates a file, writes it in `pieces` and closes it.
pub fn whole_file(path: &str, pieces: u64, piece_bytes: u64) -> Vec<Step> {
    let writes = (0..pieces).map(|piece| step(Op::Write, path, piece * piece_bytes, piece_bytes));
    [on(Op::Create, path)].into_iter().chain(writes).chain([on(Op::Close, path)]).collect()
}

impl Step {
    pub fn at_ms(self, ms: u64) -> Self {
        Self { arrival: crate::harness::at_ms(ms, self.arrival), ..self }
    }

    pub fn on_node(mut self, node: u16) -> Self {
        self.arrival.request.origin = node;
        self
    }

    pub fn with(mut self, flags: Flags) -> Self {
        self.arrival.request = self.arrival.request.with(flags);
        self
    }

    pub fn doing(self, activity: &'static str) -> Self {
        Self { activity, ..self }
    }
}

/// A name that begins with `old` has `OLD_BYTES` from before the run, one with `log` is a log, and one with `dir` is a
/// directory. Directories that are not made by a step existed before.
pub struct Script {
    steps: std::vec::IntoIter<Step>,
    known: HashMap<String, ObjectId>,
}

pub const OLD_BYTES: u64 = 256 << 10;

impl Script {
    pub fn new(steps: Vec<Step>) -> Self {
        Self { steps: steps.into_iter(), known: HashMap::new() }
    }

    fn object(&mut self, objects: &mut Objects, path: &str, is_made: bool) -> ObjectId {
        if let Some(&id) = self.known.get(path) {
            return id;
        }
        let (parent, name) = match path.rsplit_once('/') {
            Some((parent, name)) => (self.object(objects, parent, false), name),
            None => (ObjectId::ROOT, path),
        };
        let mut object =
            if name.starts_with("dir") { Object::directory(parent, name) } else { Object::file(parent, name) };
        object.initial_bytes = (!is_made).then_some(if name.starts_with("old") { OLD_BYTES } else { 0 });
        object.class = if name.starts_with("log") { Class::Log } else { Class::Data };
        *self.known.entry(path.into()).or_insert(objects.add(object))
    }
}

impl Workload for Script {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        let Some(Step { mut arrival, path, other, activity }) = self.steps.next() else { return Ok(None) };
        let op = arrival.request.op;
        arrival.request.chain = chains.activity(activity);
        if matches!(op, Op::Control(_)) {
            return Ok(Some(arrival));
        }
        let id = self.object(objects, &path, matches!(op, Op::Create | Op::Mkdir | Op::Clone));
        arrival.request = arrival.request.on(id);
        match (op, other.filter(|other| *other != path)) {
            (Op::Delete, _) => _ = self.known.remove(&path),
            (Op::Rename, Some(to)) => {
                self.known.remove(&path);
                arrival.request.argument = self.known.insert(to, id).map_or(Argument::None, Argument::Replaces);
            }
            (Op::Clone, Some(source)) => {
                arrival.request.argument = Argument::Source(self.object(objects, &source, false))
            }
            (Op::Clone, None) => arrival.request.op = Op::Create,
            _ => {}
        }
        Ok(Some(arrival))
    }
}

impl crate::harness::Run {
    pub fn of_files(self, steps: Vec<Step>) -> Outcome {
        self.try_files(steps).unwrap()
    }

    pub fn try_files(self, steps: Vec<Step>) -> Result<Outcome, String> {
        self.taking(Interface::File).try_of(&mut Script::new(steps))
    }
}
