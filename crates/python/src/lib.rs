//! The whole program as a Python module, which a process of its own loads. Policies then cost a call, and not a message.

mod hooks;
mod policies;

use std::{ffi::OsString, path::PathBuf};

use pyo3::prelude::*;

/// Runs a command, and returns its exit status. `policies` has a name and a maker for each, and `pickled` is their code.
#[pyfunction]
fn main(
    py: Python<'_>,
    arguments: Vec<OsString>,
    file: PathBuf,
    policies: Vec<(String, Py<PyAny>)>,
    pickled: Vec<u8>,
) -> u8 {
    let mut registry = stacksim_models::registry();
    policies.into_iter().for_each(|(name, maker)| policies::register(&mut registry, name.leak(), maker));
    // A run or a single job stays on this thread, whose hold on the interpreter then spares each call from taking it.
    let has_threads =
        arguments.get(1).is_none_or(|command| command != "run") && !arguments.contains(&"--jobs=1".into());
    let execute = || stacksim::main_in_library(&registry, arguments, file, pickled);
    if has_threads { py.detach(execute) } else { execute() }
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(main, module)?)
}
