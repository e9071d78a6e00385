//! A model: a config struct that can check itself and build its layer.

use std::{any::Any, cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{ConfigError, IdleKeys, Keys, OneOrMany, PolicyChoice, PolicyFamily, policy::Policies, to_keys};
use crate::{
    AlikeNodes, CacheSize, Cause, Chains, Demand, Interface, Layer, Miniature, Nodes, Port, Shape, Shrinking, Time,
    random,
};

/// The keys of a kind of layer. Each field's doc comment and default become its entry in `stacksim models`.
pub trait Model: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// The interfaces that it can serve.
    const TAKES: &'static [Interface];

    /// The sizes and counts that shrink with the workload's data, in a [`Miniature`] or a sample. Prices and results
    /// keep the full ones.
    const SCALED_KEYS: &'static [&'static str] = &[];

    /// The sizes that makers give in proportion to a product's `capacity`. A preset's follow a `capacity` beside it.
    const KEYS_BY_CAPACITY: &'static [&'static str] = &[];

    /// What it gives to the layer below when it takes `taken`. A device gives nothing.
    fn gives(taken: Interface) -> Option<Interface>;

    /// Refuses impossible values, and fills in the defaults that depend on other keys or on the workload.
    fn resolve(&mut self, _demand: &Demand) -> Result<(), ConfigError> {
        Ok(())
    }

    /// What the layer below is told. `demand` is what this one was told.
    fn demand_below(&self, demand: &Demand) -> Demand {
        demand.clone()
    }

    /// The machines that it is spread over, if it chooses them. With as many branches, or a multiple, each node has its
    /// own. A layer with one branch runs on the nodes of the cluster below it, which it hears of in
    /// [`Demand::cluster_nodes`]; without one, its nodes share what stands below it.
    fn nodes(&self) -> Option<Nodes> {
        None
    }

    /// About how much of the simulator's memory an instance takes before its first request, above devices of that size.
    fn idle_memory_bytes(&self, _device_bytes: u64) -> u64 {
        1024
    }

    /// How many instances of the rest of the stack stand below each instance of this layer.
    fn fan_out(&self) -> u32 {
        1
    }

    /// The share of the room below it that holds distinct data, and not replicas or parity.
    fn usable_share(&self) -> f64 {
        1.0
    }

    /// The stacks beside it, such as a flash tier.
    fn side_stacks(&self) -> Vec<SideStack> {
        Vec::new()
    }

    /// What it gives to its side stacks, and how many copies of each it has. Copy *n* lies on its node *n*.
    fn side_layout(&self) -> (Interface, u32) {
        (Interface::Block, 1)
    }

    /// Whether it drops old data by itself, so that it stops growing under a workload that only adds.
    fn drops_old_data(&self) -> bool {
        false
    }

    /// The size or capacity that `price_per_gb` applies to.
    fn priced_bytes(&self) -> Option<u64> {
        None
    }

    /// The keys that its other keys leave without effect.
    fn idle_keys(&self) -> Vec<IdleKeys> {
        Vec::new()
    }

    /// Becomes a miniature, for a workload that has been shrunk to `demand`. The layers below get `miniature` as this
    /// leaves it. Most models need only their [`Model::SCALED_KEYS`].
    fn shrink(&mut self, _demand: &Demand, _miniature: &mut Miniature) -> Shrinking {
        Shrinking::ByScaledKeys
    }

    /// Its machines, if a few of them can stand for all. [`Model::shrink`] must then keep only that share.
    fn alike_nodes(&self) -> Option<AlikeNodes> {
        None
    }

    /// Its smallest cache of the workload's data. A miniature's most popular data must stay small beside that.
    fn cache_size(&self) -> Option<CacheSize> {
        None
    }

    /// When something happens only once, such as a failure, counted from [`Context::start`](crate::Context::start).
    fn event_time(&self) -> Option<Time> {
        None
    }

    /// Makes one instance. Everything below it exists already.
    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError>;
}

/// A stack that a layer uses besides the one below it.
#[derive(Debug, Clone)]
pub struct SideStack {
    /// The key that names it.
    pub key: &'static str,
    /// Its layers, top to bottom.
    pub layers: Vec<String>,
}

impl SideStack {
    /// The one that `key` names, unless it lists no layers.
    pub fn if_any(key: &'static str, layers: &OneOrMany) -> Vec<Self> {
        Vec::from_iter((!layers.0.is_empty()).then(|| Self { key, layers: layers.0.clone() }))
    }
}

/// A layer instance, ready to run.
pub struct Built {
    pub(crate) layer: Box<dyn Layer>,
    pub(crate) shape: Shape,
}

impl Built {
    /// An instance and what it shows to the layer above.
    pub fn new(layer: impl Layer + 'static, shape: Shape) -> Self {
        Self { layer: Box::new(layer), shape }
    }
}

/// The place in the stack where an instance is being built.
pub struct Site<'a> {
    pub(crate) interface: Interface,
    pub(crate) children: &'a [(Port, Shape)],
    pub(crate) sides: &'a [(&'static str, Port, Shape)],
    pub(crate) policies: &'a Policies,
    pub(crate) chains: &'a mut Chains,
    pub(crate) layer: usize,
    pub(crate) number: u32,
    pub(crate) path: &'a str,
    pub(crate) seed: u64,
    pub(crate) miniature: Option<Miniature>,
    pub(crate) notes: &'a mut Notes,
}

/// What instances keep from the rehearsal, by path.
pub(crate) type Notes = FxHashMap<String, Rc<dyn Any>>;

impl Site<'_> {
    /// What the layer above gives.
    pub fn interface(&self) -> Interface {
        self.interface
    }

    /// Whether the workload itself calls it.
    pub fn is_top(&self) -> bool {
        self.layer == 0
    }

    /// Which of its layer's instances this is, counted from 0 in the order of the branches above.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How the layer has been made smaller, in a long run. It should then start as it would be after long use, as far
    /// as it can work that out.
    pub fn long_run(&self) -> Option<Miniature> {
        self.miniature
    }

    /// The instances below: [`Model::fan_out`] of them, or none below a device.
    pub fn children(&self) -> &[(Port, Shape)] {
        self.children
    }

    /// The top of the side stack that `key` names. One whose device has no capacity is absent.
    pub fn side(&self, key: &str) -> Option<(Port, Shape)> {
        self.side_copies(key).next()
    }

    /// The same for each of its [copies](Model::side_layout).
    pub fn side_copies(&self, key: &str) -> impl Iterator<Item = (Port, Shape)> {
        self.sides.iter().filter(move |side| side.0 == key).map(|&(_, port, shape)| (port, shape))
    }

    /// One of this layer's reasons for work, to hand to [`Context::because`](crate::Context::because).
    pub fn cause(&mut self, name: &str) -> Cause {
        self.chains.cause(Some(self.layer), name)
    }

    /// This instance's own random stream.
    pub fn random_stream(&self) -> random::Stream {
        random::stream(self.seed, self.path)
    }

    /// Asks for the workload to be run twice, for an instance that must know the future. The instance of the rehearsal
    /// is given `blank`, and the one of the real run what that has made of it.
    pub fn rehearsal_notes<T: 'static>(&mut self, blank: Rc<RefCell<T>>) -> Rc<RefCell<T>> {
        let kept = self.notes.entry(self.path.to_owned()).or_insert_with(|| blank.clone());
        kept.clone().downcast().unwrap_or(blank)
    }

    /// Makes the policy that the scenario chose under `key`.
    pub fn policy<F>(&self, key: &str, choice: &PolicyChoice<F>, setup: F::Setup) -> Result<Box<F>, ConfigError>
    where
        F: PolicyFamily + ?Sized,
    {
        self.policies.build(choice, setup).map_err(|error| error.within(&[key]))
    }
}

/// A [`Model`] whose type has been forgotten.
pub(crate) trait AnyModel: Send + Sync {
    fn demand_below(&self, demand: &Demand) -> Demand;
    fn fan_out(&self) -> u32;
    fn usable_share(&self) -> f64;
    fn side_stacks(&self) -> Vec<SideStack>;
    fn side_layout(&self) -> (Interface, u32);
    fn drops_old_data(&self) -> bool;
    fn priced_bytes(&self) -> Option<u64>;
    fn idle_keys(&self) -> Vec<IdleKeys>;
    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking;
    fn alike_nodes(&self) -> Option<AlikeNodes>;
    fn nodes(&self) -> Option<Nodes>;
    fn idle_memory_bytes(&self, device_bytes: u64) -> u64;
    fn cache_size(&self) -> Option<CacheSize>;
    fn event_time(&self) -> Option<Time>;
    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError>;
    fn keys(&self) -> Keys;
}

impl<M: Model> AnyModel for M {
    fn demand_below(&self, demand: &Demand) -> Demand {
        Model::demand_below(self, demand)
    }

    fn nodes(&self) -> Option<Nodes> {
        Model::nodes(self)
    }

    fn idle_memory_bytes(&self, device_bytes: u64) -> u64 {
        Model::idle_memory_bytes(self, device_bytes)
    }

    fn fan_out(&self) -> u32 {
        Model::fan_out(self)
    }

    fn usable_share(&self) -> f64 {
        Model::usable_share(self)
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        Model::side_stacks(self)
    }

    fn side_layout(&self) -> (Interface, u32) {
        Model::side_layout(self)
    }

    fn drops_old_data(&self) -> bool {
        Model::drops_old_data(self)
    }

    fn priced_bytes(&self) -> Option<u64> {
        Model::priced_bytes(self)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        Model::idle_keys(self)
    }

    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
        Model::shrink(self, demand, miniature)
    }

    fn alike_nodes(&self) -> Option<AlikeNodes> {
        Model::alike_nodes(self)
    }

    fn cache_size(&self) -> Option<CacheSize> {
        Model::cache_size(self)
    }

    fn event_time(&self) -> Option<Time> {
        Model::event_time(self)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        Model::build(self, site)
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }
}
