//! Keys that a model does not read, because of what its other keys say.

/// Keys that change nothing as a layer is set up. A run warns of each one that the scenario chose.
#[derive(Debug, Clone, Copy)]
pub struct IdleKeys {
    pub(crate) keys: &'static [&'static str],
    pub(crate) reason: &'static str,
}

impl IdleKeys {
    /// `keys`, if `is_idle`. `reason` ends the sentence "It changes nothing, since".
    pub fn when(is_idle: bool, reason: &'static str, keys: &'static [&'static str]) -> Self {
        Self { keys: if is_idle { keys } else { &[] }, reason }
    }
}
