//! The native part of the Python package. It only converts: all work is done by the `wlogit` crate.

mod cluster;
mod data;
mod labels;
mod model;
mod row;
mod runner;
mod train;
mod words;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::cluster::{Worker, train_on_cluster};
    #[pymodule_export]
    use super::data::Data;
    #[pymodule_export]
    use super::labels::{Examples, Labels};
    #[pymodule_export]
    use super::model::{Model, with_parameters};
    #[pymodule_export]
    use super::train::{gpu_addresses, size_of, target_of, train};
    use pyo3::prelude::*;

    /// The module has a copy of Rust's runtime to itself, so the hook touches no other.
    #[pymodule_init]
    fn init(_module: &Bound<PyModule>) -> PyResult<()> {
        wlogit::silence_caught_panics();
        Ok(())
    }

    /// Runs the command, and returns its exit code.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| wlogit::cli::run(arguments))
    }
}
