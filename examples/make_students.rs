//! Prints `examples/students.csv`: 200 invented students, who pass with a probability that is logistic in
//! their attendance and their assignment marks.

use wlogit::random::{derive, normal, uniform};

fn main() {
    println!("attendance,marks,result");
    for student in 0..200 {
        let [diligence, talent] = [0, 1].map(|purpose| normal(derive(7, purpose), student));
        let attendance = (72.0 + 14.0 * diligence).clamp(20.0, 100.0).round();
        let marks = (58.0 + 6.0 * diligence + 14.0 * talent).clamp(0.0, 100.0).round();
        let logit = -13.0 + 0.08 * attendance + 0.13 * marks;
        let passes = uniform(derive(7, 2), student) < 1.0 / (1.0 + (-logit).exp());
        println!("{attendance},{marks},{}", if passes { "pass" } else { "fail" });
    }
}
