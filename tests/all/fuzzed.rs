//! Replays the fuzzer's seeds, and the inputs that once made it fail.

#[path = "../fuzz/exercise.rs"]
mod exercise;

#[test]
fn no_kept_input_panics() {
    for (parser, folder) in [
        ("csv", "fuzz/csv"),
        ("libsvm", "fuzz/libsvm"),
        ("arrow", "fuzz/arrow"),
        ("model", "fuzz/model"),
        ("model", "models"),
    ] {
        let inputs =
            Vec::from_iter(std::fs::read_dir(format!("tests/{folder}")).unwrap().map(|entry| entry.unwrap().path()));
        assert!(!inputs.is_empty());
        for input in inputs {
            println!("{}", input.display());
            exercise::parser(parser, &std::fs::read(input).unwrap());
        }
    }
}
