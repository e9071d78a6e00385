//! How a trace's new data runs out when it goes on. A trace that is continued and its fitted profile follow the same law.

use stacksim_core::{long_run::Guess, random::mix};

/// The guess with more reuse has new data run out this many times as fast. It is an estimate.
const FASTER_DECAY: f64 = 1.25;

/// Chooses, for each pass over a trace, what takes the place of the data that the trace used only for a while.
#[derive(Debug, Clone, Copy)]
pub struct NewData {
    /// Nothing if every pass has the trace's own data.
    decay: Option<f64>,
    salt: u64,
}

impl NewData {
    /// `decay` is the share by which the rate of new data falls each time that the trace becomes e times as long.
    pub fn new(decay: f64, guess: Guess, seed: u64) -> Self {
        let decay = match guess {
            Guess::Likely => Some(decay),
            Guess::MoreReuse => Some((FASTER_DECAY * decay).min(1.0)),
            Guess::NoReuse => Some(0.0),
            Guess::Repeated => None,
        };
        Self { decay, salt: mix(seed) }
    }

    /// Which copy of `data` a pass uses, where 0 is the trace's own, once every `divisor` copies are merged into one.
    /// Copies are as popular as Zipf's law has it, which makes new data run out as fast as it does in the trace.
    #[inline]
    pub fn copy_of(&self, data: u64, pass: u64, divisor: f64) -> u64 {
        let Some(decay) = self.decay.filter(|_| pass > 0) else { return 0 };
        let draw = mix(mix(self.salt ^ pass) ^ data);
        let rank = decay * (draw as f64 / u64::MAX as f64 / decay).exp() / divisor;
        if rank < u32::MAX.into() { rank as u64 } else { draw }
    }
}
