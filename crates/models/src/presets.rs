//! The presets, which are the TOML files in `presets/`.

use stacksim_core::config::Registry;

macro_rules! preset_files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

pub(crate) fn register(registry: &mut Registry) {
    for (name, text) in preset_files![
        "wd5000ys",
        "st5000as0011",
        "st8000as0002",
        "exos-x20",
        "ultrastar-hc650",
        "mqsim-default",
        "samsung-870-evo",
        "samsung-990-pro",
        "samsung-pm9a3"
    ] {
        registry.add_preset(name, toml::from_str(text).expect("a test loads every built-in preset"));
    }
}
