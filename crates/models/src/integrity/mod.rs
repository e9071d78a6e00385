//! The layers that damage data, survive that, or check who may use it.

mod faults;
mod guard;
mod replica_set;

use std::ops::Range;

use stacksim_core::{Op, Request, config::Registry};

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<replica_set::ReplicaSet>("replica-set");
    registry.add_model::<faults::Faults>("faults");
    registry.add_model::<guard::Guard>("guard");
}

/// A byte of any file or device: the target, then the offset.
type Address = u128;

fn addresses(target: u64, bytes: Range<u64>) -> Range<Address> {
    let base = Address::from(target) << 64;
    base + Address::from(bytes.start)..base + Address::from(bytes.end)
}

/// The addresses whose old data a request does away with, if there are any.
fn replaced_by(request: &Request) -> Option<Range<Address>> {
    let replaced = match request.op {
        Op::Write | Op::Discard => addresses(request.target, request.offset..request.end()),
        Op::Create | Op::Clone => addresses(request.target, 0..u64::MAX),
        _ => addresses(request.removed_object()?.into(), 0..u64::MAX),
    };
    (!replaced.is_empty()).then_some(replaced)
}
