//! Changes that apply to any workload.

mod mix;
mod sample;
mod speed;

pub(crate) use mix::Mix;
pub(crate) use sample::Sampled;
pub(crate) use speed::SpedUp;
