//! The library's messages name the command's flags. Here they get Python's names.

/// A longer one comes before any that it starts with.
const NAMES: [(&str, &str); 28] = [
    ("Name a column in --features to use it", "Name a column in a formula to use it"),
    (". --device cpu needs no GPU", ". device='cpu' needs no GPU"),
    ("--robust and --cluster give", "errors='robust' and clusters give"),
    ("a penalty does not have", "a penalty does not have. Set C=numpy.inf"),
    ("--formula 'TARGET ~ 1'", "formula='TARGET ~ 1'"),
    ("--missing impute or drop", "missing='impute' or 'drop'"),
    ("--missing drop", "missing='drop'"),
    ("--device cpu", "device='cpu'"),
    ("Set --gpu-memory, or use", "Use"),
    ("with --na", "by making it null:"),
    ("with --ignore", "by dropping it:"),
    (" or --ignore", " or drop"),
    ("--lambda 0", "C=numpy.inf"),
    ("--l1-ratio", "l1_ratio"),
    ("--min-count", "min_count"),
    ("--ngrams", "ngram_range"),
    ("--top-k", "top_k"),
    ("--max-iter", "max_iter"),
    ("--sampling-weights", "errors='sampling'"),
    ("--weights", "sample_weight"),
    ("--target", "y"),
    ("--labels FILE", "y"),
    ("--unseen mean", "The default"),
    ("--cv", "cv"),
    ("--C", "C"),
    ("--firth", "firth"),
    ("give its --date-format", "parse it as a date"),
    ("give their --date-format", "parse them as dates"),
];
/// These have the same names in Python.
const SAME: [&str; 8] = ["categorical", "reference", "text", "formula", "threshold", "tol", "memory", "offset"];

pub fn in_python(message: &str) -> String {
    let renamed = NAMES.iter().fold(message.to_owned(), |message, (flag, name)| message.replace(flag, name));
    SAME.iter().fold(renamed, |message, name| message.replace(&format!("--{name}"), name))
}

pub fn notes(notes: Vec<String>) -> Vec<String> {
    notes.iter().map(|note| in_python(note)).collect()
}
