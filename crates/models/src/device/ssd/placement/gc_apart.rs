//! Collection has a stream of its own, which keeps data that has lasted apart from new data.

use stacksim_core::config::{ConfigError, Policy};

use super::{Placement, Write};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct GcApartKeys {}

impl Policy<dyn Placement> for GcApartKeys {
    fn build(self, host_streams: u8) -> Result<Box<dyn Placement>, ConfigError> {
        Ok(Box::new(GcApart { host_streams, activities: Vec::new() }))
    }
}

/// Activities are dealt out among the host's streams in turn, as they first write.
struct GcApart {
    host_streams: u8,
    activities: Vec<String>,
}

impl Placement for GcApart {
    fn streams(&self) -> u8 {
        self.host_streams + 1
    }

    fn handle(&mut self, causes: &[String]) -> u8 {
        let place = self.activities.iter().position(|known| *known == causes[0]).unwrap_or_else(|| {
            self.activities.push(causes[0].clone());
            self.activities.len() - 1
        });
        (place % usize::from(self.host_streams)) as u8
    }

    fn place(&mut self, write: Write) -> u8 {
        if write.moved_from.is_some() { self.host_streams } else { write.handle }
    }
}
