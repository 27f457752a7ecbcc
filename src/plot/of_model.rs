//! The pictures that need no data.

use super::chart::{self, Chart, GUIDE, MOST_SERIES, Panel};
use crate::error::bad_input;
use crate::{Model, Result, Role};
use kuva::prelude::{ForestPlot, Layout, Plot, ReferenceLine, TickFormat};

const SHOWN_COEFFICIENTS: usize = 30;

pub fn loss(model: &Model) -> Chart {
    let history = &model.fit.history;
    let steps = history
        .iter()
        .enumerate()
        .filter(|(step, _)| step % history.len().div_ceil(500) == 0 || step + 1 == history.len());
    let points: Vec<(f64, f64)> = steps.map(|(step, &value)| (step as f64, value)).collect();
    let mut plots = vec![Plot::Line(chart::line(points.clone(), chart::colour(0)))];
    plots.extend((points.len() <= 60).then(|| Plot::Scatter(chart::dots(points, chart::colour(0)))));
    let name = if model.penalty.lambda > 0.0 { "log loss plus penalty" } else { "log loss" };
    // A fit that starts from a sample's optimum moves only the later decimals.
    let range = history.iter().map(|value| (value - model.fit.objective).abs()).fold(0.0, f64::max);
    let decimals = if range > 0.0 { (1.0 - range.log10().floor()).clamp(1.0, 12.0) as usize } else { 4 };
    let panel = Panel::new("Loss by iteration", ("iteration", name), plots);
    panel.with(|layout| layout.with_y_tick_format(TickFormat::Fixed(decimals))).into()
}

fn coefficient_name(model: &Model, output: usize, feature: usize) -> String {
    let class = (model.outputs() > 1).then(|| format!("{}: ", model.classes[output]));
    chart::label(&(class.unwrap_or_default() + &model.feature_name(feature)))
}

pub fn coefficients(model: &Model) -> Result<Chart> {
    let mut shown = model.strongest(SHOWN_COEFFICIENTS);
    if shown.is_empty() {
        bad_input!("every coefficient of this model is zero, so there are none to draw");
    }
    shown.sort_by(|a, b| model.strength(b.0, b.1).total_cmp(&model.strength(a.0, a.1)));
    let mut forest = ForestPlot::new().with_color(chart::colour(0));
    for &(output, feature) in &shown {
        let estimate = model.estimate(output, Some(feature));
        let [low, high] = estimate.interval.unwrap_or([estimate.estimate; 2]);
        let [middle, low, high] = [estimate.estimate, low, high].map(|value| value * model.deviation(feature));
        let mark = if estimate.role == Role::Separated { " (separated)" } else { "" };
        forest = forest.with_row(coefficient_name(model, output, feature) + mark, middle, low, high);
    }
    let title = if shown.len() == SHOWN_COEFFICIENTS { "The strongest coefficients" } else { "Coefficients" };
    let unit = if model.moments.is_some() { "standard deviation" } else { "unit" };
    let axis =
        &format!("log odds per {unit}{}", if model.standard_errors.is_some() { ", with 95% interval" } else { "" });
    let height = 150.0 + 22.0 * shown.len().max(5) as f64;
    Ok(Panel::new(title, (axis, ""), vec![Plot::Forest(forest)]).with(|layout| layout.with_height(height)).into())
}

pub fn path(model: &Model) -> Result<Chart> {
    let Some(path) = &model.path else { bad_input!("this model has no path. Train it with --cv") };
    let x: Vec<f64> = path.lambdas.iter().map(|lambda| lambda.log10()).collect();
    let along = |values: &[f64]| x.iter().copied().zip(values.iter().copied()).collect::<Vec<_>>();
    let mark = |layout: Layout| layout.with_reference_line(ReferenceLine::vertical(x[path.chosen]).with_color(GUIDE));
    let band =
        |sign: f64| path.log_loss.iter().zip(&path.standard_errors).map(move |(loss, error)| loss + sign * error);
    let losses = chart::line(along(&path.log_loss), chart::colour(0))
        .with_band(band(-1.0), band(1.0))
        .with_legend("mean ± 1 s.e.");
    let mut coefficients: Vec<Plot> = (path.features.iter().enumerate().rev())
        .map(|(rank, feature)| match chart::line(along(&feature.standardized), "#cccccc") {
            line if rank >= MOST_SERIES - 2 => Plot::Line(line.with_stroke_width(1.0)),
            line => Plot::Line(line.with_color(chart::colour(rank)).with_legend(coefficient_name(
                model,
                feature.output,
                feature.feature,
            ))),
        })
        .collect();
    coefficients.push(Plot::Line(chart::line(along(&vec![0.0; x.len()]), GUIDE).with_stroke_width(0.5)));
    Ok(Chart::stacked([
        Panel::new(
            "Cross-validation, with the chosen λ marked",
            ("log10 λ", "held-out log loss"),
            vec![Plot::Line(losses)],
        )
        .with(mark),
        Panel::new("Coefficients along the path", ("log10 λ", "coefficient × scale"), coefficients).with(mark),
    ]))
}
