//! Turns the ledger's books into the outcome of a run.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::{InstanceBook, Ledger, Reporter, RunFacts, Tally, attribution::MeanTimes, total};
use crate::{
    Chain, Chains, Findings, Incoming, InstanceOutcome, LayerOutcome, MediaWrites, Outcome, Outgoing, Time,
    TimeByLayer, WorkloadOutcome, findings::Stats,
};

impl Ledger {
    pub fn into_outcome(mut self, facts: &RunFacts<'_>, chains: &Chains, instances: &[impl Reporter]) -> Outcome {
        let plans = &facts.layers;
        let mut stats = Vec::from_iter(plans.iter().map(|_| Stats::default()));
        let (mut warnings, mut flash_lifetime_years) = (IndexSet::from_iter(facts.plan_warnings.iter().cloned()), None);
        let mut worst = IndexMap::new();
        for (instance, book) in instances.iter().zip(&self.instances) {
            instance.add_findings(&mut Findings {
                layer: plans[book.layer].name,
                instances: plans[book.layer].instances,
                measured_from: self.measured_from,
                elapsed: self.elapsed(),
                is_closed_loop: facts.is_closed_loop,
                had_warm_up: self.had_warm_up,
                is_long_run: self.is_long_run,
                miniature: plans[book.layer].miniature,
                scale: facts.scale,
                incoming: book.incoming.traffic(),
                outgoing: book.outgoing.traffic(),
                stats: &mut stats[book.layer],
                warnings: &mut warnings,
                worst: &mut worst,
                flash_lifetime_years: &mut flash_lifetime_years,
            });
        }

        warnings.extend(worst.into_values().map(|(_, sentence)| sentence));

        let last_sample = self.sample(instances);
        let present: Vec<_> = plans.iter().map(|plan| (plan.instances > 0).then_some(plan.name)).collect();
        let timeline =
            self.timeline.finish(if self.is_long_run { self.workload_end } else { facts.end }, last_sample, &present);

        self.scale_up(&facts.scale);
        let layers: IndexMap<_, _> = (stats.into_iter().enumerate())
            .map(|(layer, stats)| (plans[layer].name.to_owned(), self.layer_outcome(layer, stats, facts, chains)))
            .collect();
        let machines = self.machines_outcome(facts, &layers);
        let bottleneck = self.bottleneck(&layers, machines.bottleneck.is_some());
        let by_layer = |mut times: MeanTimes| {
            times.by_layer_s[bottleneck] += times.unissued_s;
            layers.keys().cloned().zip(times.by_layer_s).collect()
        };
        let time_by_layer = TimeByLayer {
            all: by_layer(self.attribution.slowest(1.0)),
            slowest: by_layer(self.attribution.slowest(0.01)),
        };
        let (saturated, load_warning) = self.judge_load(facts, bottleneck, machines.bottleneck);
        if let Some(warning) = load_warning {
            warnings.shift_insert(0, warning);
        }
        warnings.extend(self.failure_warning());
        if facts.machine.fail_at.is_some() && !facts.has_stopped_machine {
            warnings.insert(
                "The workload ended before `fail_at` of [machine], so nothing failed. Set an earlier time.".into(),
            );
        }
        warnings.extend(self.layers.iter().zip(plans).filter(|(book, _)| book.lost_writes > 0).map(|(book, plan)| {
            format!(
                "{} lost data: {} of its own writes failed, and only a later fsync can have been told. They are not in \
                 the bytes written to the media.",
                plan.name, book.lost_writes
            )
        }));

        let media_writes = self.media_writes(facts, chains);
        let media_write_bytes = media_writes.iter().fold(0, |sum, row| row.bytes.saturating_add(sum));
        // Over devices that take no time, the latencies alone would not tell two caches apart.
        let devices = layers.values().filter(|layer| layer.is_device).map(|layer| layer.incoming.traffic);
        let device_requests = devices.fold(0, |sum: u64, own| sum.wrapping_add(own.reads ^ own.writes.rotate_left(32)));
        Outcome {
            partial: false,
            long_run: None,
            elapsed_s: self.elapsed().s() * facts.scale.time,
            settle_s: if self.is_long_run { 0.0 } else { (facts.end - self.workload_end).s() },
            media_write_bytes,
            write_amplification: ratio(media_write_bytes, self.workload.traffic.traffic().write_bytes),
            media_writes,
            saturated: saturated.map(|layer| plans[layer].name.to_owned()),
            max_lag_s: facts.max_lag.s(),
            flash_lifetime_years,
            cost_usd: layers.values().map(|layer| layer.cost_usd).sum::<f64>() + machines.cost_usd,
            power_w: layers.values().map(|layer| layer.power_w).sum::<f64>() + machines.power_w,
            machines: Some(machines),
            warnings: warnings.into_iter().collect(),
            fingerprint: format!("{:016x}", self.workload.fingerprint ^ device_requests),
            layers,
            device_requests: self.request_samples.finish(self.measured_from, facts.paths, chains),
            instances: self.instance_outcomes(facts),
            timeline,
            latency_log: self.latency_log.take(),
            workload: WorkloadOutcome {
                requests: self.workload.requests,
                traffic: self.workload.traffic.traffic(),
                latency: self.workload.latency.with_histograms(chains, facts.scale.counts()),
                worst_hour: self.hours.and_then(|hours| hours.worst(chains, facts.scale.counts())),
                failed: self.workload.failed,
                time_by_layer,
            },
        }
    }

    pub(super) fn elapsed(&self) -> Time {
        self.workload_end - self.measured_from
    }

    fn utilisation(&self, book: &InstanceBook) -> Option<f64> {
        let available_ns = book.lanes as f64 * self.elapsed().ns() as f64;
        (available_ns > 0.0).then(|| (book.busy_ns as f64 / available_ns).min(1.0))
    }

    /// The layer where requests spent the most time. If it has no lanes it was only waiting: for its machines, if
    /// they are the limit, or else for the busiest layer that has.
    fn bottleneck(&self, layers: &IndexMap<String, LayerOutcome>, is_machines: bool) -> usize {
        let largest = |figures: Vec<Option<f64>>| {
            let known = figures.into_iter().enumerate().filter_map(|(layer, figure)| Some((layer, figure?)));
            known.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(layer, _)| layer)
        };
        let slowest = largest(self.attribution.slowest(1.0).by_layer_s.into_iter().map(Some).collect()).unwrap_or(0);
        if is_machines || layers[slowest].utilisation.is_some() || layers[slowest].is_device {
            return slowest;
        }
        largest(layers.values().map(|layer| layer.utilisation).collect()).unwrap_or(slowest)
    }

    fn layer_outcome(&self, layer: usize, stats: Stats, facts: &RunFacts<'_>, chains: &Chains) -> LayerOutcome {
        let (plan, book) = (&facts.layers[layer], &self.layers[layer]);
        let sent = self.outgoing(layer);
        let (incoming, outgoing) = (total(&book.incoming), total(&sent));
        let [read_bytes_by_activity, write_bytes_by_activity] =
            split(&book.incoming, |chain| chains.activity_name(chain));
        let [read_bytes_by_cause, write_bytes_by_cause] = split(&sent, |chain| chains.own_cause_name(chain, layer));
        let instances = self.instances.iter().filter(|instance| instance.layer == layer);
        let busy_shares = Vec::from_iter(instances.filter_map(|instance| self.utilisation(instance)));
        let mean_busy_share = busy_shares.iter().sum::<f64>() / busy_shares.len().max(1) as f64;
        LayerOutcome {
            model: plan.model.to_owned(),
            instances: plan.instances,
            cost_usd: plan.cost_usd,
            power_w: plan.idle_power.mean_with(plan.active_power, mean_busy_share) * plan.instances as f64,
            write_amplification: ratio(outgoing.write_bytes, incoming.write_bytes),
            utilisation: busy_shares.into_iter().reduce(f64::max),
            incoming: Incoming { traffic: incoming, read_bytes_by_activity, write_bytes_by_activity },
            outgoing: Outgoing { traffic: outgoing, read_bytes_by_cause, write_bytes_by_cause },
            latency: book.latency.summary(chains, facts.scale.counts()),
            total_stats: stats.totals(),
            stats: stats.at_full_size(),
            is_device: plan.is_device,
        }
    }

    /// Layer by layer from the top, and within a layer in the order of the branches.
    fn instance_outcomes(&self, facts: &RunFacts<'_>) -> Vec<InstanceOutcome> {
        let mut instances: Vec<_> = self.instances.iter().zip(facts.paths).collect();
        instances.sort_by_key(|(book, _)| book.layer);
        let outcome = |(book, path): (&InstanceBook, &String)| InstanceOutcome {
            path: path.clone(),
            layer: facts.layers[book.layer].name.to_owned(),
            incoming: book.incoming.traffic(),
            outgoing: book.outgoing.traffic(),
            utilisation: self.utilisation(book),
            mean_latency_s: (book.finished > 0).then(|| book.latency_sum_ns as f64 / book.finished as f64 / 1e9),
            max_latency_s: (book.finished > 0).then(|| book.max_latency.s()),
        };
        instances.into_iter().map(outcome).collect()
    }

    fn media_writes(&self, facts: &RunFacts<'_>, chains: &Chains) -> Vec<MediaWrites> {
        let mut bytes_by_source = BTreeMap::<_, u64>::new();
        for (plan, book) in facts.layers.iter().zip(&self.layers).filter(|(plan, _)| plan.is_device) {
            for (index, traffic) in
                book.media.iter().map(Tally::traffic).enumerate().filter(|(_, traffic)| traffic.write_bytes > 0)
            {
                *bytes_by_source.entry((chains.names(Chain::from_index(index)), plan.name)).or_default() +=
                    traffic.write_bytes;
            }
        }
        let row = |((causes, device), bytes): ((_, &str), _)| MediaWrites { causes, device: device.to_owned(), bytes };
        let mut rows: Vec<_> = bytes_by_source.into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
        rows
    }

    fn failure_warning(&self) -> Option<String> {
        let kinds =
            self.workload.failed.iter().map(|(status, count)| format!("{count} because {}", status.explanation()));
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        (!kinds.is_empty()).then(|| format!("Some requests failed, and still count in every figure: {kinds}."))
    }
}

fn ratio(out_bytes: u64, in_bytes: u64) -> Option<f64> {
    (in_bytes > 0).then(|| out_bytes as f64 / in_bytes as f64)
}

/// Read bytes and written bytes under the name that each chain has.
fn split<'a>(by_chain: &[Tally], name: impl Fn(Chain) -> &'a str) -> [BTreeMap<String, u64>; 2] {
    let mut maps = [BTreeMap::new(), BTreeMap::new()];
    for (index, traffic) in by_chain.iter().map(Tally::traffic).enumerate() {
        for (map, bytes) in
            maps.iter_mut().zip([traffic.read_bytes, traffic.write_bytes]).filter(|(_, bytes)| *bytes > 0)
        {
            let sum: &mut u64 = map.entry(name(Chain::from_index(index)).to_owned()).or_default();
            *sum = sum.saturating_add(bytes);
        }
    }
    maps
}
