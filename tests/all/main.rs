//! All integration tests, as one program: each further one would link wgpu again.

mod bad_input;
mod choosing;
mod columns;
mod command;
mod copies;
mod engines;
mod faulty_gpus;
mod fits;
mod formats;
mod formulas;
mod fuzzed;
mod hard;
mod held_out;
mod inference;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod models;
mod nearly_separated;
mod pictures;
mod published;
mod reading;
mod resident;
mod scale;
mod separation;
mod shaders;
mod sieve;
mod sketches;
mod sparse;
mod support;
mod tables;
mod text;
mod verdicts;
mod warm_starts;
mod weights;
mod wide;
