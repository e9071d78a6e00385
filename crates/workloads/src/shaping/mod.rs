//! Changes that apply to any workload.

mod sample;
mod speed;

pub(crate) use sample::Sampled;
pub(crate) use speed::SpedUp;
