//! A page cache for files or blocks.

mod admission;
mod block_tier;
mod directory;
mod dirty;
mod eviction;
mod extents;
mod fetches;
mod file_ends;
mod flash;
mod flash_write_back;
mod foresight;
mod layer;
mod lookahead;
mod lower;
mod miniature;
mod objects;
mod slots;
mod streams;
mod throttle;
mod tier;
mod write_back;

pub use admission::{Admission, AdmissionSetup, Offer};
pub(crate) use block_tier::BlockTier;
pub use directory::{Directory, Pages};
pub use eviction::{Eviction, KeyEviction, ObjectEviction, TierSetup};
pub use foresight::Foresight;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, CacheSize, Demand, Interface, Miniature, Share, Shrinking, Time,
    config::{
        Built, ConfigError, IdleKeys, Model, OneOrMany, PolicyChoice, Registry, SideStack, Site, require,
        require_within,
    },
};

/// The policies number their entries in 32 bits.
const MAX_PAGES: u64 = 4_000_000_000;

stacksim_core::tags! {
    enum Topic {
        Fetch,
        /// A write to flash that no request waits for.
        FlashWrite,
        WriteBack(crate::shared::Epoch),
        /// A read or write of this copy from flash to the device below.
        Copy(usize),
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<Cache>("cache");
    registry.add_model::<objects::ObjectCache>("object-cache");
    eviction::register(registry);
    admission::register(registry);
}

/// A page cache for files or blocks, in memory and optionally on flash.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Cache {
    /// The memory that it has; with 0 there is only flash, or no cache at all. The default is an estimate.
    size: Bytes,
    /// Sets `size` to this share of the distinct data that the whole workload reads and writes.
    footprint_share: Option<Share>,
    /// The unit that is cached, fetched and written back. The default is Linux's on x86.
    page: Bytes,
    /// Which page to evict.
    policy: PolicyChoice<dyn Eviction>,
    /// `through` writes below and keeps the page, `around` writes below and drops it, and `back` writes later. Left
    /// out it is `back` for files, as in Linux, and `through` for blocks.
    write: Option<WritePolicy>,
    /// How far to read beyond a run of reads that follow one another. Left out it is Linux's 128 KiB for files, and 0 for
    /// blocks.
    read_ahead: Option<Bytes>,
    /// Whether a deleted file's clean pages stay until they are evicted. Linux drops them at once.
    keeps_deleted: bool,
    /// The layers, top to bottom, of a flash tier that takes what memory evicts. It is as large as its device.
    flash: OneOrMany,
    /// `promote` moves a page that is read from flash into memory, so the tiers are one list. `keep` leaves it in flash.
    flash_hit: FlashHit,
    /// Which page to evict from flash.
    flash_policy: PolicyChoice<dyn Eviction>,
    /// Which of the pages that memory evicts are written to flash.
    flash_admission: PolicyChoice<dyn Admission>,
    /// `in-place` reuses each evicted page's slot. `log` fills regions in turn and evicts the oldest whole, whatever `flash_policy` says.
    flash_layout: FlashLayout,
    /// The size of a log's regions, up to half of the device. The default is CacheLib's.
    flash_region: Bytes,
    /// `through` leaves flash clean. With `back`, a block device's writes go to flash and are copied down later.
    flash_write: FlashWrite,
    /// The dirty share of flash at which copying starts (bcache's writeback_percent).
    flash_dirty_background: Share,
    /// The dirty share of flash beyond which writes go past it, as in bcache.
    flash_dirty_limit: Share,
    /// Write-back: the share of the cache that may be unwritten before writers stop. They are slowed from halfway between
    /// `dirty_background` and this (Linux's vm.dirty_ratio).
    dirty_limit: Share,
    /// Write-back: the share of dirty pages at which writing starts (Linux's vm.dirty_background_ratio).
    dirty_background: Share,
    /// Write-back: how long a file or device stays dirty before it is written (Linux's vm.dirty_expire_centisecs).
    dirty_expire: Time,
    /// Write-back: how often expiry is checked (Linux's vm.dirty_writeback_centisecs).
    dirty_check: Time,
    /// Write-back: the largest write that neighbouring dirty pages are joined into, and that direct writes are cut
    /// to. The default is the 128 scattered pages that Linux's common SAS and NVMe drivers take in one request.
    max_write: Bytes,
    /// The processor time of each read or write, besides its bytes. The default was measured on Linux.
    cpu_time: Time,
    /// What one core copies to or from the cache. The default was measured on Linux.
    cpu_rate: Bandwidth,
    /// How many times sooner a miniature deletes its files than `dirty_expire` has been shortened for.
    #[serde(skip)]
    file_haste: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum WritePolicy {
    Through,
    Back,
    Around,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum FlashHit {
    Promote,
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum FlashLayout {
    InPlace,
    Log,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum FlashWrite {
    Through,
    Back,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            size: Bytes::gib(8),
            footprint_share: None,
            page: Bytes::kib(4),
            policy: PolicyChoice::named("lru"),
            write: None,
            read_ahead: None,
            keeps_deleted: false,
            flash: OneOrMany::default(),
            flash_hit: FlashHit::Promote,
            flash_policy: PolicyChoice::named("lru"),
            flash_admission: PolicyChoice::named("all"),
            flash_layout: FlashLayout::InPlace,
            flash_region: Bytes::mib(16),
            flash_write: FlashWrite::Through,
            flash_dirty_background: Share::new(0.1),
            flash_dirty_limit: Share::new(0.7),
            dirty_limit: Share::new(0.2),
            dirty_background: Share::new(0.1),
            dirty_expire: Time::from_s(30),
            dirty_check: Time::from_s(5),
            max_write: Bytes::kib(512),
            cpu_time: Time::from_us(1),
            cpu_rate: Bandwidth::mb_per_s(4000),
            file_haste: 1.0,
        }
    }
}

impl Cache {
    fn pages(&self) -> u64 {
        self.size.0 / self.page.0
    }
}

impl Model for Cache {
    const TAKES: &'static [Interface] = &[Interface::File, Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["size", "flash_region"];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        if let Some(share) = self.footprint_share {
            let unknown = || {
                ConfigError::new(
                    "footprint_share",
                    "needs a trace or generator of blocks or files, and for `synthetic` a `span`",
                )
            };
            let bytes = share.of(demand.footprint_bytes.ok_or_else(unknown)?);
            self.size = Bytes(if share.get() > 0.0 { bytes.max(self.page.0) } else { 0 });
        }
        require_within("page", self.page, Bytes(1)..=Bytes::gib(1))?;
        let message = format!("{} is not a whole number of sectors: 4 KB is 4000 bytes, and 4 KiB is 4096", self.page);
        require(self.page.0.is_multiple_of(512) || self.page.0.is_power_of_two(), "page", message)?;
        let message =
            format!("{} is less than one page of {}; add a unit, or write 0 for no cache", self.size, self.page);
        require(self.size.0 == 0 || self.size >= self.page, "size", message)?;
        require(self.pages() <= MAX_PAGES, "size", format!("is more than {MAX_PAGES} pages: use a larger `page`"))?;
        let (write, read_ahead) = match demand.interface {
            Interface::File => (WritePolicy::Back, Bytes::kib(128)),
            _ => (WritePolicy::Through, Bytes(0)),
        };
        self.write.get_or_insert(write);
        require_within("read_ahead", *self.read_ahead.get_or_insert(read_ahead), Bytes(0)..=Bytes::gib(1))?;
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)?;
        require(self.dirty_check >= Time::from_ms(1), "dirty_check", "must be at least 1 ms")?;
        if self.flash_write == FlashWrite::Back {
            let advice = "give the flash a cache of its own, with `size = 0`";
            require(
                demand.interface == Interface::Block,
                "flash_write",
                format!("`back` needs blocks: {advice}, below the file system"),
            )?;
            require(
                self.write != Some(WritePolicy::Back) || self.size.0 == 0,
                "flash_write",
                format!("one cache writes back from one tier: {advice}, below this one"),
            )?;
            require(
                self.flash_dirty_background < self.flash_dirty_limit,
                "flash_dirty_background",
                "must be below `flash_dirty_limit`",
            )?;
        }
        if self.dirty_background >= self.dirty_limit {
            // As Linux does.
            self.dirty_background = Share::new(self.dirty_limit.get() / 2.0);
        }
        Ok(())
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("flash", &self.flash)
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.size.0)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        let is_log = self.flash_layout == FlashLayout::Log;
        let memory_is_dirty = self.write == Some(WritePolicy::Back) && self.pages() > 0;
        let flash_is_dirty = self.flash_write == FlashWrite::Back && !self.flash.0.is_empty();
        vec![
            IdleKeys::when(
                self.flash.0.is_empty(),
                "it has no `flash`",
                &["flash_hit", "flash_policy", "flash_admission", "flash_layout", "flash_region", "flash_write"],
            ),
            IdleKeys::when(self.size.0 == 0, "it has no memory to promote to", &["flash_hit"]),
            IdleKeys::when(is_log, "a log evicts its oldest region", &["flash_policy"]),
            IdleKeys::when(!is_log, "`flash_layout` is not \"log\"", &["flash_region"]),
            IdleKeys::when(
                !flash_is_dirty,
                "no flash is written back",
                &["flash_dirty_background", "flash_dirty_limit"],
            ),
            IdleKeys::when(
                !memory_is_dirty,
                "it has no memory with `write = \"back\"`",
                &["dirty_limit", "dirty_background", "dirty_expire", "dirty_check"],
            ),
            IdleKeys::when(!memory_is_dirty && !flash_is_dirty, "nothing is written back", &["max_write"]),
        ]
    }

    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
        miniature::shrink(self, demand, miniature);
        Shrinking::Done
    }

    fn cache_size(&self) -> Option<CacheSize> {
        let dirty_time = (self.write == Some(WritePolicy::Back) && self.pages() > 0).then_some(self.dirty_expire);
        Some(CacheSize { bytes: self.size.0, entry_bytes: self.page.0, dirty_time })
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let shape = site.children()[0].1.passed_through();
        Ok(Built::new(layer::CacheLayer::new(self, site)?, shape))
    }
}
