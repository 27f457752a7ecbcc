//! The entry point of cargo-fuzz.

#![no_main]

mod exercise;

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("WLOGIT_FUZZ").expect("the parser's name"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| exercise::parser(&PARSER, bytes));
