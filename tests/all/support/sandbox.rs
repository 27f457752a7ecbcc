//! Runs the command in a folder of its own.

use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;

pub struct Sandbox(tempfile::TempDir);

pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Sandbox {
    /// It starts with the example, as `students.csv`.
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("students.csv", include_str!("../../../examples/students.csv"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The arguments are split at spaces, except between single quotes. `WLOGIT` names a program that was built elsewhere.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(std::env::var("WLOGIT").unwrap_or(env!("CARGO_BIN_EXE_wlogit").into()));
        for (number, stretch) in arguments.split('\'').enumerate() {
            if number % 2 == 1 {
                command.arg(stretch);
            } else {
                command.args(stretch.split_whitespace());
            }
        }
        command.current_dir(self.0.path()).env_remove("XDG_RUNTIME_DIR");
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Run {
        let run = self.run(arguments);
        assert_eq!(run.code, Some(0), "wlogit {arguments}\n{}", run.err);
        run
    }

    /// Must succeed, with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.ok(&format!("{arguments} --json")).json()
    }

    /// Must end with this exit code, and a message with all these parts.
    #[track_caller]
    pub fn fails(&self, arguments: &str, code: i32, parts: &[&str]) -> Run {
        let run = self.run(arguments);
        assert_eq!(run.code, Some(code), "wlogit {arguments}\n{}", run.err);
        run.says(parts)
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Standard error must have all these parts.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.err.contains(part), "{part:?} is not in: {}", self.err);
        }
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// All numbers in a JSON value, in order.
pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        _ => vec![value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))],
    }
}

/// An NPY file, as the format's description lays it out.
pub fn npy<T: bytemuck::Pod>(descr: &str, fortran_order: bool, shape: &[usize], values: &[T]) -> Vec<u8> {
    let (shape, order) = (
        shape.iter().map(|extent| format!("{extent},")).collect::<String>(),
        if fortran_order { "True" } else { "False" },
    );
    let header = format!("{:117}\n", format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), bytemuck::cast_slice(values)].concat()
}
