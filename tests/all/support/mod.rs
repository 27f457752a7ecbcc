//! What the tests share.

mod data;
mod duality;
pub mod engines;
mod oracle;
mod sandbox;
pub mod stand_in;

pub use data::{Problem, Rng};
pub use duality::duality_gap;
pub use oracle::{Strengths, theta_of};
pub use sandbox::{Run, Sandbox, npy, numbers};

use std::io::Write;
use wlogit::Device;
use wlogit::engine::gpu::{self, Context};

/// Written past the test harness's capture, so that a skip can be seen.
fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED in {test}: {reason}\n").as_bytes()).unwrap();
}

/// The first adapter. Having none is a failure under `tests/run` and in CI.
pub fn gpu() -> Option<&'static Context> {
    let required = ["WLOGIT_REQUIRE_GPU", "CI"].iter().any(|name| std::env::var_os(name).is_some());
    match gpu::adapter(0) {
        Ok(adapter) => return Some(adapter.open().unwrap()),
        Err(error) if required => panic!("{error}"),
        Err(_) => skip("there is no GPU adapter. tests/run installs one"),
    }
    None
}

/// The CPU and, if there is one, the GPU.
pub fn devices() -> Vec<Device> {
    [Device::Cpu].into_iter().chain(gpu().map(|_| Device::Gpu(0))).collect()
}

/// The same, as the command names them.
pub fn device_names() -> Vec<&'static str> {
    ["cpu"].into_iter().chain(gpu().map(|_| "gpu")).collect()
}

/// The path of a public data set, under the folder that `WLOGIT_TEST_DATA` names.
pub fn public(file: &str) -> Option<String> {
    let folder = std::env::var("WLOGIT_TEST_DATA").inspect_err(|_| skip("WLOGIT_TEST_DATA is not set"));
    folder.ok().map(|folder| format!("{folder}/{file}"))
}

/// Fails unless |found − expected| ≤ allowed. A NaN fails.
#[track_caller]
pub fn assert_near(found: f64, expected: f64, allowed: f64, what: impl std::fmt::Display) {
    assert!((found - expected).abs() <= allowed, "{what}: found {found:e}, expected {expected:e} ± {allowed:e}");
}

/// The same for each entry, with an allowance relative to its size.
#[track_caller]
pub fn assert_all_near(found: &[f64], expected: &[f64], relative: f64, what: impl std::fmt::Display) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (i, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert_near(found, expected, relative * expected.abs(), format_args!("{what}, entry {i}"));
    }
}
