//! ROC, precision-recall and calibration. With many classes, each of the first few against the rest.

use super::chart::{self, Chart, GUIDE, Panel};
use super::evidence::{Bin, Evidence};
use crate::Model;
use kuva::prelude::Plot;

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

/// `curve` gives a class's points, and a figure for its legend.
fn chart(
    model: &Model,
    evidence: &Evidence,
    (title, axes): (&str, (&str, &str)),
    marked: bool,
    diagonal: bool,
    curve: impl Fn(&[Bin]) -> (Points, String),
) -> Chart {
    let mut plots = Vec::from_iter(
        diagonal.then(|| Plot::Line(chart::line([(0.0, 0.0), (1.0, 1.0)], GUIDE).with_stroke_width(1.0).with_dashed())),
    );
    let classes = &model.classes[model.classes.len() - model.outputs()..];
    for (series, (bins, class)) in evidence.histograms.iter().zip(classes).enumerate() {
        // A class that the data lacks, or that is all of it, has no curve.
        let (points, figure) = curve(bins);
        if points.iter().all(|(x, y)| (x + y).is_finite()) {
            plots.extend(marked.then(|| Plot::Scatter(chart::dots(points.clone(), chart::colour(series)))));
            plots.push(Plot::Line(
                chart::line(points, chart::colour(series)).with_legend(chart::label(class) + &figure),
            ));
        }
    }
    plots.extend(plots.is_empty().then(|| Plot::Line(chart::line([(0.0, 0.0), (1.0, 0.0)], GUIDE))));
    Panel::new(title, axes, plots).within((0.0, 1.0), (0.0, 1.01)).into()
}

pub fn roc(model: &Model, evidence: &Evidence) -> Chart {
    chart(model, evidence, ("ROC curve", ("false positive rate", "true positive rate")), false, true, |bins| {
        let above = cumulative(bins);
        let all = above[above.len() - 1];
        let points: Points =
            [(0.0, 0.0)].into_iter().chain(above.iter().map(|[no, yes]| (no / all[0], yes / all[1]))).collect();
        let area: f64 = points.windows(2).map(|pair| (pair[1].0 - pair[0].0) * (pair[0].1 + pair[1].1) / 2.0).sum();
        (thinned(points), format!(", AUC {area:.3}"))
    })
}

pub fn precision_recall(model: &Model, evidence: &Evidence) -> Chart {
    chart(model, evidence, ("Precision and recall", ("recall", "precision")), false, false, |bins| {
        let above = cumulative(bins);
        let mut points: Points =
            above.iter().map(|[no, yes]| (yes / above[above.len() - 1][1], yes / (no + yes))).collect();
        points.insert(0, (0.0, points[0].1));
        let average: f64 = points.windows(2).map(|pair| (pair[1].0 - pair[0].0) * pair[1].1).sum();
        (thinned(points), format!(", AP {average:.3}"))
    })
}

pub fn calibration(model: &Model, evidence: &Evidence) -> Chart {
    chart(model, evidence, ("Calibration", ("predicted probability", "observed share")), true, true, |bins| {
        // A group ends at a tenth of the rows or, with enough rows to be steady, at each tenth of probability.
        let weight = |bin: &Bin| bin.weights[0] + bin.weights[1];
        let total: f64 = bins.iter().map(weight).sum();
        let (mut groups, mut tenth) = (Vec::<Bin>::new(), 0);
        for bin in bins.iter().filter(|bin| weight(bin) > 0.0) {
            let own_tenth = (10.0 * bin.predicted / weight(bin)) as usize;
            let is_full = |group: &Bin| weight(group) >= total / 10.0 || (own_tenth > tenth && weight(group) >= 25.0);
            if groups.last().is_none_or(is_full) {
                groups.push(Bin::default());
                tenth = own_tenth;
            }
            let group = groups.last_mut().expect("a group");
            *group = Bin {
                weights: [0, 1].map(|class| group.weights[class] + bin.weights[class]),
                predicted: group.predicted + bin.predicted,
            };
        }
        (
            groups.iter().map(|group| (group.predicted / weight(group), group.weights[1] / weight(group))).collect(),
            String::new(),
        )
    })
}
