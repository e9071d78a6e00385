//! Makes a device zoned: each zone must be written in order, and reset before it is written again.

use rustc_hash::FxHashMap;
use stacksim_core::{
    Bytes, Context, Findings, Miniature, Op, Request,
    config::{ConfigError, require, require_within},
};

use crate::shared::Unit;

pub(super) fn check_keys(
    zone_size: Option<Bytes>,
    max_open_zones: Option<u32>,
    capacity: Bytes,
) -> Result<(), ConfigError> {
    require(zone_size.is_some() || max_open_zones.is_none(), "max_open_zones", "needs a `zone_size`")?;
    require(max_open_zones != Some(0), "max_open_zones", "must be above zero")?;
    zone_size
        .filter(|_| capacity.0 > 0)
        .map_or(Ok(()), |size| require_within("zone_size", size, Bytes::kib(4)..=capacity))
}

/// A miniature's zone holds at least this much, and its device at least this many, or cleaning would find better victims.
const MIN_SHRUNK_ZONE: Bytes = Bytes::kib(256);
const MIN_SHRUNK_ZONES: u64 = 96;

/// How many times smaller a miniature's zones are. They shrink as its files do, so that each holds as many.
pub(crate) fn divisor(miniature: &Miniature) -> f64 {
    if miniature.file_bytes.is_some() { miniature.file_divisor } else { miniature.divisor }
}

/// Shrinks the zones of a device that has been shrunk to `capacity`. Returns whether enough is left of them.
pub(super) fn shrink(zone_size: &mut Option<Bytes>, capacity: Bytes, miniature: &Miniature) -> bool {
    let Some(size) = zone_size.as_mut().filter(|_| miniature.divisor > 1.0) else { return true };
    let full_zones = (capacity.0 as f64 * miniature.divisor / size.0 as f64) as u64;
    let least = MIN_SHRUNK_ZONE.min(*size);
    *size = Bytes(size.divided(divisor(miniature)).0 / 4096 * 4096);
    *size >= least && capacity.0 / size.0 >= MIN_SHRUNK_ZONES.min(full_zones)
}

pub(super) struct WritePointers {
    zone: Unit,
    /// The zones before this one may be written anywhere.
    first_sequential: u64,
    /// By zone, unless it is empty.
    written_bytes: FxHashMap<u64, u64>,
    open_zones: u32,
    max_open_zones: u32,
    resets: u64,
}

impl WritePointers {
    pub fn new(zone_size: Bytes, conventional_zones: u64, max_open_zones: Option<u32>) -> Self {
        Self {
            zone: Unit::new(zone_size.0),
            first_sequential: conventional_zones,
            written_bytes: FxHashMap::default(),
            open_zones: 0,
            max_open_zones: max_open_zones.unwrap_or(u32::MAX),
            resets: 0,
        }
    }

    pub fn report(&self, findings: &mut Findings<'_>) {
        findings.add_shrunk("zone_resets", self.resets, divisor(&findings.miniature));
    }

    /// Follows a request, or ends the run if it breaks the rules. Returns the bytes that it erases.
    pub fn follow(&mut self, ctx: &mut Context<'_>, request: &Request) -> u64 {
        let followed = match request.op {
            Op::Write => self.write(request).map(|()| 0),
            Op::Discard => Ok(self.reset(request, ctx.counts(request.chain))),
            _ => Ok(0),
        };
        followed.unwrap_or_else(|fault| {
            ctx.abort(format!("{fault}. Put `zone-log` above it to run a stack that knows nothing of zones"));
            0
        })
    }

    fn write(&mut self, request: &Request) -> Result<(), String> {
        let zone_bytes = self.zone.bytes();
        for zone in self.zone.touched(request.offset, request.length).filter(|&zone| zone >= self.first_sequential) {
            let (start, written) = (zone * zone_bytes, self.written_bytes.entry(zone).or_default());
            if request.offset.max(start) != start + *written {
                return Err(format!(
                    "a write at byte {} misses zone {zone}'s write pointer, at byte {}",
                    request.offset,
                    start + *written
                ));
            }
            self.open_zones += u32::from(*written == 0);
            if self.open_zones > self.max_open_zones {
                return Err(format!("a write would open more than its {} `max_open_zones`", self.max_open_zones));
            }
            *written = (request.end() - start).min(zone_bytes);
            self.open_zones -= u32::from(*written == zone_bytes);
        }
        Ok(())
    }

    fn reset(&mut self, request: &Request, is_counted: bool) -> u64 {
        let (zones, mut erased_bytes) = (self.zone.covered(request.offset, request.length), 0);
        let written: Vec<_> = match zones.end - zones.start {
            ..=1 => zones.collect(),
            _ => self.written_bytes.keys().copied().filter(|zone| zones.contains(zone)).collect(),
        };
        for bytes in written.iter().filter_map(|zone| self.written_bytes.remove(zone)) {
            self.open_zones -= u32::from(bytes < self.zone.bytes());
            self.resets += u64::from(is_counted);
            erased_bytes += bytes;
        }
        erased_bytes
    }
}
