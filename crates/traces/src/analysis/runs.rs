//! Finds the requests that continue earlier ones.

use stacksim_core::random::mix;

use crate::record::Record;

/// A request is sequential if one of about this many earlier ones ended where it begins.
const RECENT_ENDS: usize = 256;

pub(super) struct Runs([u64; RECENT_ENDS]);

impl Default for Runs {
    fn default() -> Self {
        Self([u64::MAX; RECENT_ENDS])
    }
}

impl Runs {
    #[inline]
    pub fn continues(&mut self, record: &Record, object: u64) -> bool {
        let [from, to] = [record.offset, record.offset + record.length].map(|offset| {
            mix(object.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ offset << 1 ^ u64::from(record.op.is_write()))
        });
        let continues = self.0[from as usize % RECENT_ENDS] == from;
        self.0[to as usize % RECENT_ENDS] = to;
        continues
    }
}
