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

/// Mutating bytes rarely gives JSON with such numbers.
#[test]
fn any_value_of_a_model_may_be_extreme() {
    use serde_json::{Value, json};
    fn places(value: &Value, place: String) -> Vec<String> {
        let inner: Vec<_> = match value {
            Value::Array(items) => {
                items.iter().zip(0..2).flat_map(|(item, i)| places(item, format!("{place}/{i}"))).collect()
            }
            Value::Object(fields) => {
                fields.iter().flat_map(|(key, item)| places(item, format!("{place}/{key}"))).collect()
            }
            _ => Vec::new(),
        };
        [vec![place], inner].concat()
    }
    for file in std::fs::read_dir("tests/models").unwrap() {
        let model: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        for place in places(&model, String::new()) {
            for extreme in [
                json!(0),
                json!(1.7e308),
                json!(-1.7e308),
                json!(5e-324),
                json!(u64::MAX),
                json!(""),
                json!([]),
                json!(null),
            ] {
                let mut changed = model.clone();
                println!("{place}: {extreme}");
                *changed.pointer_mut(&place).unwrap() = extreme;
                exercise::parser("model", changed.to_string().as_bytes());
            }
        }
    }
}
