//! ROC, precision-recall and calibration. With many classes, each of the commonest against the rest.

use super::chart::{self, Chart, GUIDE, Panel};
use super::evidence::{Bin, Evidence};
use crate::Model;
use kuva::prelude::Plot;

/// Where no class has this share of the rows, calibration is drawn on logarithmic axes.
const RARE: f64 = 0.05;
/// A point of calibration rests on at least so many rows of the class, if it has ten times as many.
const EVENTS_OF_A_POINT: f64 = 10.0;

type Points = Vec<(f64, f64)>;

/// The weight of negatives and of positives at or above each threshold, from the highest down.
fn cumulative(bins: &[Bin]) -> Vec<[f64; 2]> {
    let filled = bins.iter().rev().filter(|bin| bin.weights != [0.0; 2]);
    let add = |above: &mut [f64; 2], bin: &Bin| {
        *above = [above[0] + bin.weights[0], above[1] + bin.weights[1]];
        Some(*above)
    };
    filled.scan([0.0; 2], add).collect()
}

/// Drops the points that are too near the last one to be seen.
fn thinned(mut points: Points) -> Points {
    let last = points.last().copied();
    points.dedup_by(|next, kept| (next.0 - kept.0).abs() + (next.1 - kept.1).abs() < 0.003);
    points.extend(last);
    points
}

fn diagonal(from: f64, to: f64) -> Plot {
    Plot::Line(chart::line([(from, from), (to, to)], GUIDE).with_stroke_width(1.0).with_dashed())
}

/// Adds a line for each class to `plots`. `curve` gives its points, and a figure for its legend.
fn panel(
    model: &Model,
    evidence: &Evidence,
    title: &str,
    axes: (&str, &str),
    mut plots: Vec<Plot>,
    curve: impl Fn(&[Bin]) -> (Points, String),
) -> Panel {
    let classes = &model.classes[model.classes.len() - model.outputs()..];
    for (series, (bins, &output)) in evidence.histograms.iter().zip(&evidence.charted).enumerate() {
        // A class that the data lacks, or that is all of it, has no curve.
        let (points, figure) = curve(bins);
        if !points.is_empty() && points.iter().all(|(x, y)| (x + y).is_finite()) {
            plots.push(Plot::Line(
                chart::line(points, chart::colour(series)).with_legend(chart::label(&classes[output]) + &figure),
            ));
        }
    }
    let which = if model.moments.is_some() { "commonest" } else { "first" };
    let title = match (model.outputs(), evidence.charted.len()) {
        (1, _) => title.to_owned(),
        (all, shown) if all == shown => format!("{title}: each class against the rest"),
        (all, shown) => format!("{title}: the {shown} {which} of {all} classes"),
    };
    Panel::new(&title, axes, plots)
}

pub fn roc(model: &Model, evidence: &Evidence) -> Chart {
    let curve = |bins: &[Bin]| {
        let above = cumulative(bins);
        let all = above[above.len() - 1];
        let points = Points::from_iter(
            [(0.0, 0.0)].into_iter().chain(above.iter().map(|[no, yes]| (no / all[0], yes / all[1]))),
        );
        let area: f64 = points.windows(2).map(|pair| (pair[1].0 - pair[0].0) * (pair[0].1 + pair[1].1) / 2.0).sum();
        (thinned(points), format!(", AUC {area:.3}"))
    };
    let axes = ("false positive rate", "true positive rate");
    panel(model, evidence, "ROC curve", axes, vec![diagonal(0.0, 1.0)], curve).within((0.0, 1.0), (0.0, 1.01)).into()
}

pub fn precision_recall(model: &Model, evidence: &Evidence) -> Chart {
    let curve = |bins: &[Bin]| {
        let above = cumulative(bins);
        let mut points =
            Points::from_iter(above.iter().map(|[no, yes]| (yes / above[above.len() - 1][1], yes / (no + yes))));
        points.insert(0, (0.0, points[0].1));
        let average: f64 = points.windows(2).map(|pair| (pair[1].0 - pair[0].0) * pair[1].1).sum();
        (thinned(points), format!(", AP {average:.3}"))
    };
    let floor = Plot::Line(chart::line([(0.0, 0.0), (1.0, 0.0)], GUIDE).with_stroke_width(0.5));
    panel(model, evidence, "Precision and recall", ("recall", "precision"), vec![floor], curve)
        .within((0.0, 1.0), (0.0, 1.01))
        .into()
}

/// (predicted, observed) for groups of rows. A group ends at a tenth of the rows or of the class, once it has enough of
/// the class to be steady.
fn groups(bins: &[Bin]) -> Points {
    let all = Bin::total(bins);
    let least = EVENTS_OF_A_POINT.min(all.weights[1] / 10.0);
    let mut groups = Vec::new();
    let mut group = Bin::default();
    for bin in bins {
        group = Bin::total(&[group, *bin]);
        let is_full = group.weight() >= all.weight() / 10.0
            || (group.weights[1] >= all.weights[1] / 10.0 && group.weight() >= 25.0);
        if is_full && group.weights[1] >= least && group.weights[1] > 0.0 {
            groups.push(std::mem::take(&mut group));
        }
    }
    match groups.last_mut() {
        Some(last) if group.weights[1] < least => *last = Bin::total(&[*last, group]),
        _ if group.weights[1] > 0.0 => groups.push(group),
        _ => {}
    }
    groups
        .iter()
        .map(|group| ((group.predicted / group.weight()).max(1e-12), group.weights[1] / group.weight()))
        .collect()
}

pub fn calibration(model: &Model, evidence: &Evidence) -> Chart {
    let all = Vec::from_iter(evidence.histograms.iter().map(|bins| groups(bins)));
    let values = || all.iter().flatten().flat_map(|&(x, y)| [x, y]);
    let is_rare = |bins: &Vec<Bin>| Bin::total(bins).weights[1] < RARE * Bin::total(bins).weight();
    let is_logarithmic = evidence.histograms.iter().all(is_rare) && values().next().is_some();
    let range = if is_logarithmic {
        (values().fold(1.0, f64::min) / 1.5, (1.5 * values().fold(0.0, f64::max)).min(1.0))
    } else {
        (0.0, 1.0)
    };
    let mut plots = vec![diagonal(range.0, range.1)];
    for (series, points) in all.iter().enumerate().filter(|(_, points)| !points.is_empty()) {
        plots.push(Plot::Scatter(chart::dots(points.clone(), chart::colour(series))));
    }
    let axes = ("predicted probability", "observed share");
    let panel =
        panel(model, evidence, "Calibration", axes, plots, |bins| (groups(bins), String::new())).within(range, range);
    panel.with(|layout| if is_logarithmic { layout.with_log_scale() } else { layout }).into()
}
