//! `stacksim schema`.

use serde_json::{Value, json};
use stacksim_core::{
    Machine, StackPlan,
    config::{KeyHelp, Keys, Registry, describe_keys},
};
use stacksim_workloads::describe_workloads;

use crate::{Error, files, scenario::ScenarioKeys, service_cost::Costs};

/// Prints a JSON Schema of scenario files, with which editors complete and explain their keys.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacksim schema > stacksim.schema.json\n\n\
    A scenario then names it in its first line: #:schema ./stacksim.schema.json")]
pub(super) struct Schema {}

impl Schema {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let mut schema = table(registry, &describe_keys::<ScenarioKeys>());
        let (layers, mut definitions) = layers(registry);
        let mut workloads = describe_workloads();
        let common = workloads.remove(0).1;
        let mut cases = vec![json!({ "if": { "required": ["trace"] }, "then": reference("workload-trace") })];
        for (name, keys) in &workloads {
            definitions.insert(format!("workload-{name}"), table(registry, &[&common[..], keys].concat()));
            cases.push(json!({ "if": has("generator", &[name]), "then": reference(&format!("workload-{name}")) }));
        }
        let mut workload = json!({ "properties": table(registry, &common)["properties"], "allOf": cases });
        workload["properties"]["generator"]["enum"] = workloads[1..].iter().map(|generator| generator.0).collect();
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        schema["title"] = "A stacksim scenario".into();
        schema["properties"]["machine"] = table(registry, &describe_keys::<Machine>());
        schema["properties"]["costs"] = table(registry, &describe_keys::<Costs>());
        schema["properties"]["workload"] = workload;
        schema["properties"]["layers"] = layers;
        schema["properties"]["sweep"] = json!({ "description": "By dotted path, the values of each axis." });
        schema["properties"]["study"] = json!({ "description": "What a sweep minimises, requires and repeats." });
        schema["properties"]["designs"] = json!({ "description": "By name, tables that are laid over the rest." });
        schema["definitions"] = definitions.into();
        files::print(&files::to_json(&schema))
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

fn has(key: &str, values: &[&str]) -> Value {
    json!({ "required": [key], "properties": { key: { "enum": values } } })
}

/// A layer's model is its `model` key, else its preset's, else its name.
fn layers(registry: &Registry) -> (Value, Keys) {
    let (mut definitions, mut by_name, mut cases) = (Keys::new(), Keys::new(), Vec::new());
    let common = StackPlan::common_keys();
    for model in registry.models() {
        let mut keys = table(registry, &[&common[..], &(model.keys)()].concat());
        keys["description"] = model.summary.as_str().into();
        definitions.insert(model.name.into(), keys);
        let presets =
            Vec::from_iter(registry.presets().filter(|preset| preset.1.model == model.name).map(|preset| preset.0));
        let by_preset = (!presets.is_empty()).then(|| has("preset", &presets));
        let conditions =
            Vec::from_iter([has("model", &[model.name])].into_iter().chain(
                by_preset.map(|by_preset| json!({ "allOf": [by_preset, { "not": { "required": ["model"] } }] })),
            ));
        cases.push(json!({ "if": { "anyOf": conditions }, "then": reference(model.name) }));
        let is_named_otherwise = json!({ "anyOf": [{ "required": ["model"] }, { "required": ["preset"] }] });
        by_name.insert(
            model.name.into(),
            json!({ "if": is_named_otherwise, "then": reference("layer"), "else": reference(model.name) }),
        );
    }
    let mut layer = json!({ "type": "object", "properties": table(registry, &common)["properties"], "allOf": cases });
    layer["properties"]["model"]["enum"] = registry.models().map(|model| model.name).collect();
    layer["properties"]["preset"]["examples"] = registry.presets().map(|preset| preset.0).collect();
    definitions.insert("layer".into(), layer);
    (json!({ "type": "object", "properties": by_name, "additionalProperties": reference("layer") }), definitions)
}

fn table(registry: &Registry, keys: &[KeyHelp]) -> Value {
    let property = |key: &KeyHelp| {
        let default = key.default.as_ref().map(|default| format!(", default {default}")).unwrap_or_default();
        let mut schema = json!({ "description": format!("[{}{default}] {}", key.unit, key.meaning) });
        match (&key.policy_family, key.unit.as_str()) {
            (Some(family), _) => schema["examples"] = registry.policy_names(family).into(),
            _ if !key.choices.is_empty() => schema["enum"] = key.choices.clone().into(),
            (_, "count" | "number") => schema["type"] = "number".into(),
            (_, "true or false") => schema["type"] = "boolean".into(),
            (_, "size" | "duration" | "bandwidth" | "share" | "power") => schema["type"] = json!(["string", "number"]),
            _ => {}
        }
        (key.name.clone(), schema)
    };
    json!({ "type": "object", "properties": Keys::from_iter(keys.iter().map(property)), "additionalProperties": false })
}
