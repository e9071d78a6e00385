//! The keys that every kind of disk has.

/// Declares a config struct with the keys of `hdd`, then its own. A flattened struct would not do: it could have no
/// defaults of its own, and its errors would not name their key.
macro_rules! with_disk_keys {
    ($(#[$doc:meta])* struct $name:ident { $($(#[$key_doc:meta])* $key:ident: $unit:ty,)* }) => {
        $(#[$doc])*
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default)]
        pub(crate) struct $name {
            /// The bytes that it holds.
            pub capacity: Bytes,
            /// Revolutions a minute.
            pub rpm: f64,
            /// A seek to the next track.
            pub seek_min: Time,
            /// The mean seek between two random tracks.
            pub seek_avg: Time,
            /// A seek across the whole disk.
            pub seek_max: Time,
            /// The sustained rate at the outer edge, where the lowest addresses lie.
            pub rate_outer: Bandwidth,
            /// The sustained rate at the inner edge.
            pub rate_inner: Bandwidth,
            /// The rate between the host and the buffer.
            pub bus_rate: Bandwidth,
            /// The controller's time for each command.
            pub overhead: Time,
            /// Whether the head reads on after a read, while it has nothing else to do.
            pub read_ahead: bool,
            /// Whether it also keeps what passes it while it waits for the first sector of a read.
            pub read_on_arrival: bool,
            /// Whether a write completes once it is in the buffer.
            pub write_back: bool,
            /// The memory for cached and buffered data.
            pub buffer_size: Bytes,
            /// The separate runs of data that the buffer can hold.
            pub buffer_segments: u32,
            /// The commands that it takes at once and may reorder. SATA allows 32.
            pub queue_depth: u32,
            /// A command that has waited this long goes next, wherever it lies.
            pub max_wait: Time,
            /// The bytes of reads and writes in a year that the maker rates it for.
            pub rated_workload: Option<Bytes>,
            /// A miniature's buffer stays large enough to serve requests. This share of it holds data for reuse.
            #[serde(skip)]
            pub held_share: f64,
            $($(#[$key_doc])* pub(in crate::device) $key: $unit,)*
        }

        impl From<&$name> for Hdd {
            fn from(config: &$name) -> Self {
                Self {
                    capacity: config.capacity,
                    rpm: config.rpm,
                    seek_min: config.seek_min,
                    seek_avg: config.seek_avg,
                    seek_max: config.seek_max,
                    rate_outer: config.rate_outer,
                    rate_inner: config.rate_inner,
                    bus_rate: config.bus_rate,
                    overhead: config.overhead,
                    read_ahead: config.read_ahead,
                    read_on_arrival: config.read_on_arrival,
                    write_back: config.write_back,
                    buffer_size: config.buffer_size,
                    buffer_segments: config.buffer_segments,
                    queue_depth: config.queue_depth,
                    max_wait: config.max_wait,
                    rated_workload: config.rated_workload,
                    held_share: config.held_share,
                    ..Self::default()
                }
            }
        }
    };
}

pub(crate) use with_disk_keys;
