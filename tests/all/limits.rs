//! Past a limit, wlogit refuses in little memory. Within the limits, memory follows the job.

use crate::support::{Rng, Run, Sandbox, assert_near, npy, numbers};

impl Sandbox {
    /// Runs with at most this many MiB of writable memory.
    fn capped(&self, mebibytes: usize, arguments: &str) -> Run {
        let program = self.command("").get_program().to_owned();
        let script = format!("ulimit -d {}; exec {program:?} {arguments} --threads 2", mebibytes << 10);
        Run::of(std::process::Command::new("sh").args(["-c", &script]).current_dir(self.path("")))
    }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    let refuses = |content: &[u8], arguments: &str, parts: &[&str]| {
        let run = sandbox.write("d", content).capped(512, arguments).says(parts);
        assert_eq!(run.code, Some(1), "{}", run.err);
    };
    for delimiter in [",", "\t"] {
        let wide = format!("a{delimiter}").repeat(10 << 20) + "y\n";
        refuses(wide.as_bytes(), "train d --target y", &["line 1", "over 1048576 columns"]);
    }
    let late = "x,y\n".to_owned() + &"1,a\n2,b\n".repeat(20_000) + &",".repeat(30 << 20);
    refuses(late.as_bytes(), "train d --target y", &["line 40002", "over 1048576 columns"]);
    for top in ["", "x,y\n1,a\n2,b\n"] {
        refuses((top.to_owned() + &"z".repeat(140 << 20)).as_bytes(), "train d --target y", &["over 64 MiB"]);
    }
    refuses(b"1 1:1\n0 67108865:1\n", "train d", &["line 2", "limit of 67108864"]);
    let classes: String = (0..2_001).map(|class| format!("1,c{class}\n").repeat(3)).collect();
    refuses(format!("x,y\n{classes}").as_bytes(), "train d --target y", &["over 2000 distinct values"]);
    refuses(b"a 1:1\nb 2:1\nc 67108864:1\n", "train d", &["limit of 134217728 coefficients"]);
    refuses(&npy("|u1", false, &[1, (1 << 26) + 1], &vec![0u8; (1 << 26) + 1]), "train d", &["limit of 67108864"]);
    refuses(&npy("<f8", false, &[1 << 30, 100], &[0.0]), "train d", &["cut off"]);
    refuses(b"", "summary /dev/zero", &["not a wlogit model"]);
}

#[test]
fn an_id_column_is_not_kept_and_one_that_only_starts_as_an_id_is() {
    let sandbox = Sandbox::new();
    let table = |rows: usize, id: &dyn Fn(usize) -> String| {
        let row = |row: usize| format!("{},{},{}\n", id(row), row % 2, u8::from(row / 2 % 4 <= 2 * (row % 2)));
        "key,x,y\n".to_owned() + &(0..rows).map(row).collect::<String>()
    };
    sandbox.write("d.csv", table(2_000_000, &|row| format!("key-{row:060}")));
    let model = sandbox.capped(400, "train d.csv --target y --json").says(&["left out as ids: \"key\""]).json();
    assert_near(numbers(&model["coefficients"])[0], 9f64.ln(), 1e-4, "the log odds ratio");

    sandbox.write("d.csv", table(1_200_000, &|row| format!("key-{}", row % 600_000)));
    let model = sandbox.json("train d.csv --target y --C 0.01");
    assert_eq!(model["features"].as_array().unwrap().len(), 600_001);
}

#[test]
fn many_classes_are_scored_in_little_memory() {
    let (sandbox, mut rng) = (Sandbox::new(), Rng(1));
    // Each of 500 classes has 4 rows, and x is its number's last digit.
    let rows = |count: usize| (0..count).map(|row| (row % 10, row % 500));
    let table = |count| "x,y\n".to_owned() + &rows(count).map(|(x, y)| format!("{x},{y}\n")).collect::<String>();
    let model = sandbox.write("d.csv", table(2_000)).json("train d.csv --target y --C 0.01 -o m.json");
    let (w, b) = (numbers(&model["coefficients"]), numbers(&model["intercepts"]));
    let log_p = |(x, y): (usize, usize)| {
        let logit = |k: usize| b[k] + w[k] * x as f64;
        logit(y) - (0..500).map(|k| logit(k).exp()).sum::<f64>().ln()
    };
    let libsvm: String = rows(150_000).map(|(x, y)| format!("{y} 1:{x}\n")).collect();
    for data in [table(150_000), libsvm] {
        let metrics = sandbox.write("d", data).capped(300, "evaluate m.json d --json").json();
        assert_near(numbers(&metrics["log_loss"])[0], -rows(500).map(log_p).sum::<f64>() / 500.0, 1e-9, "log loss");
    }

    let predictions = sandbox.ok("predict m.json d.csv --keep y").out;
    let lines: Vec<Vec<&str>> = predictions.lines().skip(1).map(|line| line.split(',').collect()).collect();
    for (cells, (x, y)) in lines.iter().zip(rows(2_000)).filter(|_| rng.uniform() < 0.1) {
        assert_eq!(cells[0], y.to_string());
        assert_near(cells[2 + y].parse().unwrap(), log_p((x, y)).exp(), 1e-12, "a probability");
    }
    assert_eq!(lines.len(), 2_000);
    sandbox.write("d.csv", table(2_000) + "oops,1\n").fails("predict m.json d.csv -o p.csv", 1, &["line 2002", "oops"]);
}

#[test]
fn a_signal_in_mid_write_leaves_the_old_file_and_nothing_else() {
    let sandbox = Sandbox::new();
    let classes: String = (0..2_000).map(|row| format!("{},{}\n", row % 7, row % 500)).collect();
    sandbox.write("d.csv", format!("x,y\n{classes}")).ok("train d.csv --target y --C 1 -o m.json");
    sandbox.write("d.csv", format!("x,y\n{}", classes.repeat(200))).write("out.csv", "precious");
    for (name, number) in [("INT", 2), ("KILL", 9)] {
        // A job that a shell puts in the background ignores SIGINT, and so would its children.
        let mut command = sandbox.command("predict m.json d.csv -o out.csv");
        let heed_interrupts = || {
            // SAFETY: `signal` may be called between fork and exec.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: the closure does nothing else.
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, heed_interrupts) };
        let mut child = command.spawn().unwrap();
        let written = |id: u32| {
            let io = std::fs::read_to_string(format!("/proc/{id}/io")).unwrap();
            io.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse::<u64>().unwrap()
        };
        while written(child.id()) < 1 << 20 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        std::process::Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(number));
        assert_eq!(sandbox.read("out.csv"), "precious");
        assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 4);
    }
}
