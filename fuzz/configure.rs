//! Reads any bytes as a scenario, or as another system's configuration file.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let check = if env!("CARGO_BIN_NAME") == "import" { stacksim::fuzzing::import } else { stacksim::fuzzing::scenario };
    check(bytes);
});
