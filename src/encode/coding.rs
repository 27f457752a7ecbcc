//! Learns how to code a variable from what the rows showed of it.

use super::survey::Values;
use crate::design::{Coding, Expression, Function, LevelRule, Levels, MISSING, Ngrams, Spline, Vocabulary};
use crate::formula::{Draft, Wish};
use crate::schema::Census;
use rayon::prelude::*;

/// Distinct values from the least up, each with the number of rows that have it or a lesser one.
struct Distribution(Vec<(f64, usize)>);

impl Distribution {
    fn of(counted: &[(f64, i64)]) -> Self {
        let mut rows = 0;
        let running = counted.iter().map(|&(value, count)| {
            rows += count as usize;
            (value, rows)
        });
        Self(running.collect())
    }

    fn rows_up_to(&self, bound: f64) -> usize {
        self.0[..self.0.partition_point(|&(value, _)| value <= bound)].last().map_or(0, |&(_, rows)| rows)
    }

    /// The quantile `part / parts`, between the two nearest rows as in R and NumPy. Zero if there are no rows.
    fn quantile(&self, part: usize, parts: usize) -> f64 {
        let Some(&(_, rows)) = self.0.last() else { return 0.0 };
        let ranked = |rank: usize| self.0[self.0.partition_point(|&(_, below)| below <= rank.min(rows - 1))].0;
        let rank = (rows - 1) * part / parts;
        let share = ((rows - 1) * part % parts) as f64 / parts as f64;
        ranked(rank) + share * (ranked(rank + 1) - ranked(rank))
    }
}

/// The coding of a variable of numbers or lists.
pub fn of_numbers(draft: &Draft, values: &mut Values, is_list: bool) -> Coding {
    let gaps = values.gaps;
    let means = values.means();
    let counted = values.frequencies.in_order();
    match draft.wish {
        Wish::Plain => Coding::Numbers { means, has_gaps: gaps > 0, spline: None, is_list },
        Wish::Spline(width) => spline(counted, width, gaps > 0),
        Wish::Bins(count) => bins(counted, count, gaps),
        Wish::Levels => {
            let names = counted.iter().map(|&(value, _)| level_name(&draft.source, value)).collect();
            let rows = counted.iter().map(|&(_, rows)| rows as usize).collect();
            levels(names, rows, gaps, LevelRule::Values(counted.iter().map(|&(value, _)| value).collect()))
        }
    }
}

fn level_name(source: &Expression, value: f64) -> String {
    const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    match source {
        Expression::Call(Function::Weekday, _) => WEEKDAYS[value as usize - 1].into(),
        Expression::Call(Function::Month, _) => MONTHS[value as usize - 1].into(),
        _ => value.to_string(),
    }
}

fn levels(mut names: Vec<String>, mut rows: Vec<usize>, gaps: usize, rule: LevelRule) -> Coding {
    if gaps > 0 {
        names.push(MISSING.into());
        rows.push(gaps);
    }
    Coding::Levels(Levels::new(names, &rows, rule))
}

fn spline(counted: &[(f64, i64)], width: usize, has_gaps: bool) -> Coding {
    let distribution = Distribution::of(counted);
    let pieces = width - Spline::DEGREE + 1;
    let inner = Vec::from_iter((1..pieces).map(|part| distribution.quantile(part, pieces)));
    let spline = Spline::new(distribution.quantile(0, 1), &inner, distribution.quantile(1, 1));
    let rows = distribution.rows_up_to(f64::INFINITY) as f64;
    let mut means = vec![0.0; spline.width()];
    for &(x, count) in counted {
        spline.for_each_at(x, |feature, value| means[feature] += value * count as f64 / rows);
    }
    Coding::Numbers { means, has_gaps, spline: Some(spline), is_list: true }
}

/// Where values are tied, some bins would be empty, and there are fewer.
fn bins(counted: &[(f64, i64)], count: usize, gaps: usize) -> Coding {
    let distribution = Distribution::of(counted);
    let all_rows = distribution.rows_up_to(f64::INFINITY);
    let mut edges = Vec::new();
    let mut rows = Vec::new();
    let mut binned = 0;
    if let [.., (second_greatest, _), (greatest, _)] = *counted {
        for part in 1..count {
            let quantile = distribution.quantile(part, count);
            let edge = if quantile < greatest { quantile } else { second_greatest };
            let below = distribution.rows_up_to(edge);
            if below > binned {
                edges.push(edge);
                rows.push(below - binned);
                binned = below;
            }
        }
    }
    rows.push(all_rows - binned);

    // Twelve digits hide the rounding of the step between two rows.
    let spelt = |edge: &f64| format!("{edge:.11e}").parse::<f64>().expect("a number").to_string();
    let mut names = Vec::new();
    let mut low = "-inf".to_owned();
    for high in edges.iter().map(spelt) {
        names.push(format!("({low}, {high}]"));
        low = high;
    }
    names.push(format!("({low}, inf)"));
    levels(names, rows, gaps, LevelRule::Bins(edges))
}

/// The phrases that at least `min_count` of all these rows have, in order.
pub fn vocabulary(census: Census, ngrams: Ngrams, min_count: usize, rows: usize) -> Vocabulary {
    let mut counted = census.counted;
    counted.retain(|(_, count)| *count >= min_count);
    counted.par_sort_unstable();
    Vocabulary::new(ngrams, counted, rows)
}
