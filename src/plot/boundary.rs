//! The decision boundary over a sample of the data. Features that are not shown stand at their means.

use super::chart::{self, Chart, MOST_SERIES, Panel};
use super::evidence::{Evidence, SampledRow};
use crate::error::bad_input;
use crate::{Model, Result};
use kuva::prelude::{Plot, TextAnnotation};

type Range = (f64, f64);

/// The share of the rows at either end that may be outliers.
const TAIL: f64 = 0.02;

/// The sample's range with a margin, but no further from the bulk of the rows than that is wide.
fn range(evidence: &Evidence, slot: usize) -> Range {
    let mut values = Vec::from_iter(evidence.sample.iter().map(|row| row.values[slot]));
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    let tail = ((TAIL * values.len() as f64).ceil() as usize).min(last / 4);
    let reach = Some(values[last - tail] - values[tail]).filter(|&width| width > 0.0).unwrap_or(f64::INFINITY);
    let inside = |value: &&f64| (values[tail] - reach..=values[last - tail] + reach).contains(*value);
    let low = *values.iter().find(inside).unwrap_or(&values[0]);
    let high = *values.iter().rfind(inside).unwrap_or(&values[last]);
    let margin = if high > low { 0.04 * (high - low) } else { low.abs().max(1.0) };
    (low - margin, high + margin)
}

fn is_within(value: f64, (low, high): Range) -> bool {
    (low..=high).contains(&value)
}

/// For each class: its logit at the origin of the shown features, then its slope along each.
fn planes(model: &Model, evidence: &Evidence, slots: &[usize]) -> Vec<Vec<f64>> {
    let plane = |(w, mean): (&Vec<f64>, &f64)| {
        let slopes = slots.iter().map(|&slot| w[evidence.features[slot]]);
        let origin =
            mean - slopes.clone().zip(slots).map(|(slope, &slot)| slope * evidence.mean_values[slot]).sum::<f64>();
        [origin].into_iter().chain(slopes).collect()
    };
    let first = (model.outputs() == 1).then(|| vec![0.0; 1 + slots.len()]);
    first.into_iter().chain(model.coefficients.iter().zip(&evidence.mean_logits).map(plane)).collect()
}

fn scatter(model: &Model, evidence: &Evidence, place: impl Fn(&SampledRow) -> Option<(f64, f64)>) -> Vec<Plot> {
    let of_class = |(class, name): (usize, &String)| {
        let points: Vec<_> = evidence.sample.iter().filter(|row| row.class == class).filter_map(&place).collect();
        let dots = (!points.is_empty()).then(|| chart::dots(points, chart::colour(class)).with_marker_opacity(0.7))?;
        Some(Plot::Scatter(if class < MOST_SERIES { dots.with_legend(chart::label(name)) } else { dots }))
    };
    model.classes.iter().enumerate().filter_map(of_class).collect()
}

pub fn draw(model: &Model, evidence: &Evidence) -> Result<Chart> {
    // The two features that move the logits most.
    let effect = |slot: usize| {
        let (low, high) = range(evidence, slot);
        let values = Vec::from_iter(evidence.sample.iter().map(|row| row.values[slot].clamp(low, high)));
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let spread: f64 = values.iter().map(|value| (value - mean).abs()).sum();
        spread * model.coefficients.iter().map(|w| w[evidence.features[slot]].abs()).fold(0.0, f64::max)
    };
    let mut slots: Vec<usize> = (0..evidence.features.len()).collect();
    slots.sort_by(|&a, &b| effect(b).total_cmp(&effect(a)));
    slots.truncate(2);
    slots.sort_by_key(|&slot| evidence.features[slot]);
    let name = |slot: usize| chart::label(&model.feature_name(evidence.features[slot]));
    let ranges = Vec::from_iter(slots.iter().map(|&slot| range(evidence, slot)));
    let is_shown =
        |row: &SampledRow| slots.iter().zip(&ranges).all(|(&slot, &range)| is_within(row.values[slot], range));
    let mut remarks = Vec::from_iter((model.width() > slots.len()).then(|| "other features at their means".to_owned()));
    let hidden = evidence.sample.iter().filter(|row| !is_shown(row)).count();
    remarks.extend((hidden > 0).then(|| format!("{} not shown", crate::error::counted(hidden, "outlier"))));
    let title = &["Decision boundary".into()].into_iter().chain(remarks).collect::<Vec<_>>().join(", ");
    let planes = planes(model, evidence, &slots);

    Ok(match slots[..] {
        [] => bad_input!("the model has no numeric feature to draw a boundary over"),
        [only] => {
            let (low, high) = range(evidence, only);
            let mut plots = scatter(model, evidence, |row| {
                is_shown(row).then(|| (row.values[only], row.class as f64 / (planes.len() - 1) as f64))
            });
            for class in (planes.len() - model.outputs()..planes.len()).take(MOST_SERIES) {
                let point = |step: u32| {
                    let x = low + (high - low) * f64::from(step) / 200.0;
                    let mut p: Vec<f64> = planes.iter().map(|plane| plane[0] + plane[1] * x).collect();
                    crate::engine::outer::softmax(&mut p);
                    (x, p[class])
                };
                plots.push(Plot::Line(chart::line((0..=200).map(point), chart::colour(class))));
            }
            plots.push(Plot::Line(
                chart::line([(low, 0.5), (high, 0.5)], chart::GUIDE).with_stroke_width(1.0).with_dashed(),
            ));
            let axis = if model.outputs() == 1 {
                format!("probability of {}", chart::label(&model.classes[1]))
            } else {
                "probability".into()
            };
            Panel::new(title, (&name(only), &axis), plots).within((low, high), (-0.05, 1.05)).into()
        }
        [across, up, ..] => {
            let (x, y) = (range(evidence, across), range(evidence, up));
            let mut plots = scatter(model, evidence, |row| is_shown(row).then(|| (row.values[across], row.values[up])));
            for (index, edge) in (0..planes.len()).flat_map(|class| edges(&planes, class, x, y)).enumerate() {
                let line = chart::line(edge, "#222222");
                plots.push(Plot::Line(if index == 0 { line.with_legend("boundary") } else { line }));
            }
            let mut panel = Panel::new(title, (&name(across), &name(up)), plots).within(x, y);
            for (class, name) in model.classes.iter().enumerate() {
                let Some((x, y)) = middle(&region(&planes, class, x, y), x, y) else { continue };
                let label = TextAnnotation::new(format!("predicted: {}", chart::label(name)), x, y).with_font_size(15);
                panel = panel.with(|layout| layout.with_annotation(label));
            }
            panel.into()
        }
    })
}

/// A corner, and the class on the other side of the edge that leaves it.
type Corner = ((f64, f64), Option<usize>);

/// Where a class is predicted: the frame, cut by one line for each other class.
fn region(planes: &[Vec<f64>], class: usize, x: Range, y: Range) -> Vec<Corner> {
    let mut corners = vec![((x.0, y.0), None), ((x.1, y.0), None), ((x.1, y.1), None), ((x.0, y.1), None)];
    for (other, plane) in planes.iter().enumerate().filter(|&(other, _)| other != class) {
        let own = &planes[class];
        let lead = |(x, y): (f64, f64)| own[0] - plane[0] + (own[1] - plane[1]) * x + (own[2] - plane[2]) * y;
        let mut kept = Vec::new();
        for (&(from, beyond), &(to, _)) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            let (inside, share) = (lead(from) >= 0.0, lead(from) / (lead(from) - lead(to)));
            kept.extend(inside.then_some((from, beyond)));
            if inside != (lead(to) >= 0.0) {
                kept.push((
                    (from.0 + share * (to.0 - from.0), from.1 + share * (to.1 - from.1)),
                    if inside { Some(other) } else { beyond },
                ));
            }
        }
        corners = kept;
    }
    corners
}

/// The mean of a region's corners, if it has room for a label.
fn middle(corners: &[Corner], x: Range, y: Range) -> Option<(f64, f64)> {
    let shares = Vec::from_iter(corners.iter().map(|((a, b), _)| ((a - x.0) / (x.1 - x.0), (b - y.0) / (y.1 - y.0))));
    let area: f64 = shares.iter().zip(shares.iter().cycle().skip(1)).map(|(a, b)| (a.0 * b.1 - a.1 * b.0) / 2.0).sum();
    let mean = |part: fn(&Corner) -> f64| corners.iter().map(part).sum::<f64>() / corners.len() as f64;
    (area > 0.02).then(|| (mean(|corner| corner.0.0), mean(|corner| corner.0.1)))
}

/// Where a class's region meets those of later classes.
fn edges(planes: &[Vec<f64>], class: usize, x: Range, y: Range) -> Vec<[(f64, f64); 2]> {
    let corners = region(planes, class, x, y);
    let sides = corners.iter().zip(corners.iter().cycle().skip(1));
    sides
        .filter(|((_, beyond), _)| beyond.is_some_and(|other| other > class))
        .map(|(from, to)| [from.0, to.0])
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_boundary_is_where_the_logit_is_zero() {
        // z = −1 + x + 2y
        let edges = super::edges(&[vec![0.0; 3], vec![-1.0, 1.0, 2.0]], 0, (0.0, 4.0), (0.0, 4.0));
        assert_eq!(edges, [[(1.0, 0.0), (0.0, 0.5)]]);
    }
}
