//! The part of a trace that a scenario asks for: a volume, a window of time, a number of requests.

use stacksim_core::{Op, Time};

use super::{Names, Record, TraceError, TraceKeys, merge::Merged};
use crate::source::Timing;

/// Calls `visit` with each chosen request.
#[inline]
pub(super) fn for_each_chosen(
    merged: &mut Merged,
    keys: &TraceKeys,
    mut visit: impl FnMut(&Record, &Names) -> Result<(), TraceError>,
) -> Result<(), TraceError> {
    let has_arrivals = merged.files[0].timing == Timing::Arrivals;
    let (mut origin, mut left) = (None, keys.limit.unwrap_or(u64::MAX));
    while left > 0
        && let Some((record, names)) = merged.next_record()?
    {
        let time = if has_arrivals { record.time - *origin.get_or_insert(record.time) } else { Time::MAX };
        if has_arrivals && keys.end.is_some_and(|end| time >= end) {
            break;
        }
        let is_chosen_volume = keys.volume.as_ref().is_none_or(|wanted| {
            let volume = &names.volumes.names()[record.volume as usize];
            wanted.0.eq_ignore_ascii_case(volume)
                || volume.is_empty() && matches!(record.op, Op::Control(_) | Op::Flush)
        });
        if time >= keys.start && is_chosen_volume {
            left -= 1;
            visit(record, names)?;
        }
    }
    Ok(())
}
