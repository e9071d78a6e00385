//! The presets, which are the TOML files in `presets/`.

use stacksim_core::config::Registry;

macro_rules! preset_files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../presets/", $name, ".toml")))),*]
    };
}

pub(crate) fn register(registry: &mut Registry) {
    for (name, text) in preset_files![
        "aws-gp2",
        "aws-gp3",
        "aws-gp3-16k",
        "aws-io2-32k",
        "aws-st1",
        "azure-p30",
        "barracuda-8tb",
        "exos-7e10-8tb",
        "exos-m-30tb",
        "exos-x18-12tb",
        "exos-x18-16tb",
        "exos-x20",
        "exos-x24-24tb",
        "gcp-pd-ssd",
        "kioxia-cm7-r-15.36tb",
        "kioxia-cm7-r-3.84tb",
        "kioxia-cm7-r-7.68tb",
        "micron-7450-max-1.6tb",
        "micron-7450-max-3.2tb",
        "micron-7450-max-6.4tb",
        "micron-7450-max-800gb",
        "mqsim-default",
        "samsung-870-evo",
        "samsung-990-pro",
        "samsung-pm893-3.84tb",
        "samsung-pm893-7.68tb",
        "samsung-pm893-960gb",
        "samsung-pm897-1.92tb",
        "samsung-pm9a3",
        "samsung-pm9a3-3.84tb",
        "samsung-pm9a3-7.68tb",
        "samsung-pm9a3-960gb",
        "solidigm-d5-p5336-15.36tb",
        "solidigm-d5-p5336-30.72tb",
        "solidigm-d5-p5336-61.44tb",
        "solidigm-d5-p5430-15.36tb",
        "solidigm-d5-p5430-7.68tb",
        "st5000as0011",
        "st8000as0002",
        "ultrastar-hc580-24tb",
        "ultrastar-hc650",
        "ultrastar-hc670-26tb",
        "ultrastar-hc680-28tb",
        "wd-red-6tb",
        "wd5000ys",
    ] {
        registry.add_preset(name, toml::from_str(text).expect("a test loads every built-in preset"));
    }
}
