//! Prose as TF-IDF, and lists of floats as embeddings.

use crate::columns::parquet_of;
use crate::support::{Problem, Sandbox, assert_all_near, assert_near, device_names, numbers};
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, FixedSizeListArray, Int64Array, LargeListArray, ListArray, StringArray};
use arrow_schema::{DataType, Field};
use serde_json::json;
use std::sync::Arc;

const MESSAGES: &str = "message,y\n\"Win, WIN a prize!\",1\nsee you at 10,0\nÉté prize_2 see,1\n,0\nsee you,0\n";

#[test]
fn words_and_pairs_are_weighed_by_the_formula_of_tf_idf() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", MESSAGES).write("new.csv", "message\nWin see win unheard\n");
    for device in device_names() {
        let model = sandbox.json(&format!("train d.csv --target y --text message --C 9 -o m.json --device {device}"));
        let words = ["10", "at", "prize", "prize_2", "see", "win", "you", "été"];
        assert_eq!(model["features"], json!(words.map(|word| format!("message={word}"))));
        let [win, see] = [2.0 * (1.0 + (6f64 / 2.0).ln()), 1.0 + (6f64 / 4.0).ln()];
        let w = numbers(&model["coefficients"]);
        let z = numbers(&model["intercepts"])[0] + (win * w[5] + see * w[4]) / win.hypot(see);
        assert_near(
            numbers(&sandbox.json("predict m.json new.csv")[0]["probability"])[0],
            1.0 / (1.0 + (-z).exp()),
            1e-12,
            device,
        );
    }
    let model = sandbox.json("train d.csv --target y --text message --ngrams 1,2 --min-count 2");
    assert_eq!(model["features"], json!(["message=see", "message=see you", "message=you"]));
    assert_eq!(model["path"]["folds"], 5);
    sandbox.fails("train d.csv --target y --text message --min-count 9", 1, &["no words"]);
    sandbox.fails("train d.csv --target y --text message --ngrams 2,1", 2, &["--ngrams"]);
}

#[test]
fn messages_without_the_flag_suggest_it() {
    let rows = String::from_iter((0..80).map(|row| format!("this is message {row},{}\n", row % 2)));
    Sandbox::new().write("d.csv", format!("message,y\n{rows}")).fails(
        "train d.csv --target y",
        1,
        &["--text \"message\""],
    );
}

#[test]
fn lists_of_floats_are_their_columns() {
    let sandbox = Sandbox::new();
    let mut problem = Problem::new(1, 600, 3);
    // f16 holds these exactly.
    for value in problem.x.iter_mut().flatten() {
        *value = (*value * 8.0).round().clamp(-500.0, 500.0) / 8.0;
    }
    let expected = &problem.optimum(&[0.0; 3]).theta[1..];
    let lists = || problem.x.iter().map(|x| Some(Vec::from_iter(x[1..].iter().map(|&value| Some(value)))));
    let short = || {
        lists()
            .map(|list| list.map(|list| Vec::from_iter(list.into_iter().map(|value| value.map(|value| value as f32)))))
    };
    let fixed: ArrayRef = Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(short(), 2));
    let half =
        arrow_cast::cast(&fixed, &DataType::FixedSizeList(Field::new("item", DataType::Float16, true).into(), 2))
            .unwrap();
    let first: ArrayRef = Arc::new(arrow_array::Float64Array::from_iter_values(problem.x.iter().map(|x| x[0])));
    let y: ArrayRef = Arc::new(Int64Array::from_iter_values(problem.y.iter().map(|&y| y as i64)));
    let long = Arc::new(LargeListArray::from_iter_primitive::<Float64Type, _, _>(lists()));
    for column in [fixed, half, long, Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(short()))] {
        let what = column.data_type().to_string();
        sandbox.write("d.parquet", parquet_of(vec![("x", first.clone()), ("e", column), ("y", y.clone())]));
        let model = sandbox.json("train d.parquet --target y -o m.json");
        assert_eq!(model["features"], json!(["x", "e[0]", "e[1]"]));
        assert_all_near(&numbers(&model["coefficients"]), expected, 1e-6, &what);
        assert_all_near(
            &numbers(&sandbox.json("evaluate m.json d.parquet")["log_loss"]),
            &numbers(&model["fit"]["log_loss"]),
            1e-9,
            what,
        );
    }
}

#[test]
fn a_null_list_is_a_gap_and_one_of_another_length_is_an_error() {
    let sandbox = Sandbox::new();
    let write = |lists: [Option<Vec<Option<f64>>>; 7]| {
        let e = Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists));
        sandbox.write(
            "d.parquet",
            parquet_of(vec![("e", e), ("y", Arc::new(StringArray::from(vec!["a", "b", "a", "b", "a", "b", "b"])))]),
        )
    };
    let list = |x: f64| Some(vec![Some(x), Some(1.0)]);
    let model = write([list(0.0), list(0.0), list(1.0), list(1.0), None, None, None])
        .json("train d.parquet --target y -o m.json");
    assert_eq!(model["features"], json!(["e[0]", "e[1]", "e=(missing)"]));
    assert_near(
        numbers(&sandbox.json("predict m.json d.parquet")[6]["probability"])[0],
        2.0 / 3.0,
        1e-8,
        "the gaps' share",
    );
    write([list(0.0), list(0.0), Some(vec![Some(1.0)]), list(1.0), None, None, None]).fails(
        "train d.parquet --target y",
        1,
        &["row 3", "\"e\""],
    );
}
