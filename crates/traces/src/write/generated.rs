//! A workload's requests as the records of a trace.

use std::path::{Path, PathBuf};

use stacksim_core::{Chain, Chains, Interface, ObjectId, Objects, Op, RecordedNodes, Request, Workload};

use super::{Target, WriteError};
use crate::{
    Timing, TraceError,
    record::{Names, Paths, Reading, Record},
    trace::{Records, Selection, Survey},
};

/// Saves a workload as a native trace, unless `out` is one of its `inputs`. Returns how many requests it has.
pub fn save(
    workload: Box<dyn Workload + '_>,
    (interface, timing): (Interface, Timing),
    warnings: Vec<String>,
    inputs: &[PathBuf],
    out: &Path,
) -> Result<u64, WriteError> {
    let target = Target::new(out, inputs)?;
    let reading = Reading { warnings, ..Reading::new("generated", interface, timing) };
    let survey = Survey::of(&mut Generated::new(workload, reading), &Selection::default())?;
    target.write_whole(&survey).map(|_| survey.info.requests)
}

struct Generated<'a> {
    workload: Box<dyn Workload + 'a>,
    reading: Reading,
    objects: Objects,
    chains: Chains,
    names: Names,
    record: Record,
}

impl<'a> Generated<'a> {
    fn new(workload: Box<dyn Workload + 'a>, reading: Reading) -> Self {
        Self {
            workload,
            reading,
            objects: Objects::default(),
            chains: Chains::default(),
            names: Names::default(),
            record: Record::default(),
        }
    }

    fn path(&self, id: ObjectId) -> Box<[u8]> {
        let ancestry = std::iter::successors(Some(id), |&id| Some(self.objects.get(id)?.parent))
            .take_while(|&id| id != ObjectId::ROOT);
        let names: Vec<_> = ancestry.filter_map(|id| Some(&*self.objects.get(id)?.name)).collect();
        names.into_iter().rev().flat_map(|name| ["/", name]).flat_map(str::bytes).collect()
    }

    fn describe(&mut self, request: &Request) -> Result<(), String> {
        self.record.flags = request.flags;
        if request.origin > 0 {
            self.record.client = self.names.clients.number(request.origin.to_string().as_bytes())?;
        }
        if request.chain != Chain::USER {
            self.record.activity = self.names.activities.number(self.chains.activity_name(request.chain).as_bytes())?;
        }
        match (self.reading.interface, request.op) {
            (_, Op::Rename | Op::Clone) => {
                return Err("it renames or clones files, which only `trace convert` can keep".into());
            }
            (_, Op::Control(_)) | (Interface::Block, _) => {}
            (Interface::KeyValue, _) => {
                (self.record.key, self.record.argument) = (request.target, request.key_bytes());
                request.family().inspect(|&family| self.record.set_family(family.into()));
            }
            (Interface::File, _) => {
                self.record.argument = RecordedNodes::from_iter(request.nodes()).to_bits();
                self.record.key = self
                    .objects
                    .get(request.object())
                    .and_then(|file| file.group)
                    .map_or(0, |group| u64::from(group) + 1);
                self.record.paths = Some(Box::new(Paths { path: self.path(request.object()), to: [].into() }));
                request.removed_object().into_iter().for_each(|removed| self.objects.remove(removed));
            }
        }
        Ok(())
    }
}

impl Records for Generated<'_> {
    fn next_records(&mut self) -> Result<Option<(&[Record], &Names)>, TraceError> {
        let refuse = |cause| TraceError::new("the workload".as_ref(), None, cause);
        let Some(arrival) = self.workload.next_arrival(&mut self.objects, &mut self.chains).map_err(refuse)? else {
            return Ok(None);
        };
        self.record = Record::new(arrival.request.op, arrival.request.offset, arrival.request.length, arrival.time);
        self.describe(&arrival.request).map_err(refuse)?;
        Ok(Some((std::slice::from_ref(&self.record), &self.names)))
    }

    fn reading(&self) -> Reading {
        self.reading.clone()
    }

    fn names(&self) -> &Names {
        &self.names
    }
}
