//! `stacksim models`.

use stacksim_core::{
    Machine, StackPlan,
    config::{KeyHelp, ModelEntry, Preset, Registry, describe_keys, unknown_name},
};
use stacksim_workloads::describe_workloads;

use crate::{
    Error,
    calibration::Datasheet,
    files,
    report::text::{described_list, paragraph},
    service_cost::Costs,
};

/// Lists the models, presets and workloads; or, for one of them, every key with its unit, default and meaning.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stacksim models\n  stacksim models cache\n  stacksim models synthetic")]
pub(super) struct Models {
    /// A model, a preset, a policy, `machine`, `costs`, `datasheet`, `trace` or a generator.
    name: Option<String>,
}

impl Models {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let ((_, common_keys), workloads) = {
            let mut workloads = describe_workloads();
            (workloads.remove(0), workloads)
        };
        let workload_names = || workloads.iter().map(|workload| workload.0);
        let Some(name) = self.name.as_deref() else {
            return files::print(&overview(registry, workload_names().collect()));
        };
        let page = if let Some(model) = registry.model(name) {
            model_page(registry, model)
        } else if let Some(preset) = registry.preset(name) {
            preset_page(name, preset)
        } else if let Some((_, keys)) = workloads.iter().find(|workload| workload.0 == name) {
            format!(
                "Keys of [workload]\n{}\nKeys of every workload\n{}",
                key_list(registry, keys),
                key_list(registry, &common_keys)
            )
        } else if name == "machine" {
            format!("Keys of [machine]\n{}", key_list(registry, &describe_keys::<Machine>()))
        } else if name == "costs" {
            format!("Keys of [costs]\n{}", key_list(registry, &describe_keys::<Costs>()))
        } else if name == "datasheet" {
            format!(
                "Keys of a file for `stacksim calibrate --datasheet`\n{}",
                key_list(registry, &describe_keys::<Datasheet>())
            )
        } else if let Some(page) = policy_page(registry, name) {
            page
        } else {
            let known = registry.models().map(|model| model.name).chain(registry.presets().map(|preset| preset.0));
            return Err(Error::Input(unknown_name("model", name, known.chain(workload_names()))));
        };
        files::print(&page)
    }
}

fn overview(registry: &Registry, workloads: Vec<&str>) -> String {
    let first_sentence = |text: &str| text.split_inclusive(". ").next().unwrap_or_default().trim().to_owned();
    let models = registry.models().map(|model| (model.name.to_owned(), first_sentence(&model.summary)));
    let presets = paragraph("  ", &Vec::from_iter(registry.presets().map(|preset| preset.0)).join(", "));
    let policies =
        registry.policy_families().map(|family| (family.to_owned(), registry.policy_names(family).join(", ")));
    format!(
        "Models\n{}\nPolicies\n{}\nPresets, which `stacksim presets` compares\n{presets}\n\nWorkloads\n  {}\n\n\
         `stacksim models NAME` lists the keys of any of these, or of `machine`, `costs` or `datasheet`.\n",
        described_list(models),
        described_list(policies),
        workloads.join(", ")
    )
}

fn model_page(registry: &Registry, model: &ModelEntry) -> String {
    let interfaces = model.takes.iter().map(|&taken| match (model.gives)(taken) {
        Some(given) => format!("takes {taken} and gives {given}"),
        None => format!("takes {taken}"),
    });
    format!(
        "{}\nIt {}.\n\nKeys\n{}\nKeys of every layer\n{}",
        paragraph(&format!("{}: ", model.name), &model.summary),
        interfaces.collect::<Vec<_>>().join(", or "),
        key_list(registry, &(model.keys)()),
        key_list(registry, &StackPlan::common_keys())
    )
}

/// Policies of several families can share a name.
fn policy_page(registry: &Registry, name: &str) -> Option<String> {
    let section = |(family, keys): (&str, Vec<KeyHelp>)| match &keys[..] {
        [] => format!("The {family} `{name}` has no parameters.\n"),
        _ => format!("Parameters of the {family} {{ name = \"{name}\", ... }}\n{}", key_list(registry, &keys)),
    };
    registry.policy_keys(name).into_iter().map(section).reduce(|page, next| format!("{page}\n{next}"))
}

fn preset_page(name: &str, preset: &Preset) -> String {
    let values = preset.keys.iter().map(|(key, value)| {
        let marks = [(&preset.estimates, " (an estimate)"), (&preset.fitted, " (fitted)")];
        (key.clone(), format!("{value}{}", marks.iter().find(|mark| mark.0.contains(key)).map_or("", |mark| mark.1)))
    });
    format!(
        "{}\n{}\n\nKeys; the rest are the defaults of `{}`\n{}",
        paragraph(&format!("{name}: "), &preset.summary),
        paragraph("Source: ", &preset.source),
        preset.model,
        described_list(values)
    )
}

fn key_list(registry: &Registry, keys: &[KeyHelp]) -> String {
    described_list(keys.iter().map(|key| {
        let takes = match &key.policy_family {
            Some(family) => registry.policy_names(family).join(" | "),
            None if key.choices.is_empty() => key.unit.clone(),
            None => key.choices.join(" | "),
        };
        let default = key.default.as_ref().map(|default| format!(", default {default}")).unwrap_or_default();
        (key.name.clone(), format!("[{takes}{default}] {}", key.meaning))
    }))
}
