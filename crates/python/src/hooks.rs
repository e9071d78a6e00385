//! Calls the methods of one Python object.

use pyo3::{call::PyCallArgs, exceptions::PyValueError, prelude::*};
use stacksim_core::config::ConfigError;

/// A model cannot go on without its policy's answer, so the process ends, with the user's own traceback.
fn fail(py: Python<'_>, name: &str, error: PyErr) -> ! {
    let reported =
        py.import("stacksim._host").and_then(|host| host.call_method1("report", (name, error.into_value(py))));
    reported.err().inspect(|error| error.print(py));
    std::process::exit(1)
}

/// One instance of a policy.
pub struct Instance {
    name: &'static str,
    object: Py<PyAny>,
}

impl Instance {
    pub fn new(name: &'static str, maker: &Py<PyAny>) -> Self {
        Self { name, object: Python::attach(|py| maker.call0(py).unwrap_or_else(|error| fail(py, name, error))) }
    }

    pub fn optional(&self, method: &'static str) -> Option<Hook> {
        let bound = Python::attach(|py| self.object.getattr(py, method).ok())?;
        Some(Hook { policy: self.name, method, bound })
    }

    pub fn required(&self, method: &'static str) -> Result<Hook, ConfigError> {
        let message = format!("{} cannot serve here, since it has no `{method}`", self.name);
        self.optional(method).ok_or(ConfigError { path: Vec::new(), message })
    }

    /// Tells it the size of what it decides for, if it wants to know.
    pub fn start(&self, capacity: u64) {
        self.optional("start").inspect(|start| start.tell((capacity,)));
    }
}

/// A method, or an attribute, that has been looked up once.
pub struct Hook {
    policy: &'static str,
    method: &'static str,
    bound: Py<PyAny>,
}

impl Hook {
    #[inline]
    pub fn tell(&self, arguments: impl for<'py> PyCallArgs<'py>) {
        self.ask(arguments, |_| Ok(()));
    }

    #[inline]
    pub fn ask<T>(
        &self,
        arguments: impl for<'py> PyCallArgs<'py>,
        read: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> T {
        Python::attach(|py| {
            let answer = self.bound.bind(py).call1(arguments).unwrap_or_else(|error| fail(py, self.policy, error));
            read(&answer).unwrap_or_else(|error| self.refuse(&format!("{answer:?}: {}", error.value(py))))
        })
    }

    pub fn count(&self) -> u8 {
        Python::attach(|py| self.bound.extract(py).unwrap_or_else(|_| self.refuse("no whole number up to 128")))
    }

    pub fn refuse(&self, answer: &str) -> ! {
        Python::attach(|py| fail(py, self.policy, PyValueError::new_err(format!("`{}` gave {answer}", self.method))))
    }
}
