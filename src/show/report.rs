//! One HTML page that needs no other file, and has no script.

use super::{escape, metrics, summary};
use crate::plot::{Evidence, Plot};
use crate::{Model, Result, Source};
use base64::Engine;

const SHOWN_COEFFICIENTS: usize = 200;
const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Logistic regression report</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .6rem; font-size: 1.15rem }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2rem .7rem; border-bottom: 1px solid #e4e4e4; text-align: right }
.name { text-align: left }
.side { display: flex; flex-wrap: wrap; gap: 0 3rem }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); gap: 1rem; align-items: start }
img { max-width: 100% }
.warning { background: #fff1dc; border-left: 4px solid #d55e00; padding: .6rem 1rem }
</style></head><body><h1>Logistic regression report</h1>
"#;

/// The first `names` columns hold names.
fn section(title: &str, names: usize, has_heading: bool, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let row = |(index, cells): (usize, Vec<String>)| {
        let tag = if has_heading && index == 0 { "th" } else { "td" };
        let cell = |(column, cell): (usize, &String)| {
            format!("<{tag}{}>{}</{tag}>", if column < names { " class=name" } else { "" }, escape::html(cell))
        };
        format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
    };
    format!(
        "<section><h2>{title}</h2><table>\n{}</table></section>\n",
        rows.into_iter().enumerate().map(row).collect::<String>()
    )
}

fn facts(title: &str, facts: Vec<(&str, String)>) -> String {
    section(title, 2, false, facts.into_iter().map(|(name, value)| vec![name.into(), value]))
}

impl Model {
    /// The page that `wlogit report` writes. Labelled data adds metrics, curves and the boundary.
    pub fn report(&self, data: Option<&Source>) -> Result<String> {
        let evidence = data.map(|data| Evidence::gather(self, data, Default::default(), &[], None)).transpose()?;
        Ok(page(self, evidence.as_ref()))
    }
}

/// The same, from data that has been read.
pub fn page(model: &Model, evidence: Option<&Evidence>) -> String {
    let mut page = HEAD.to_owned();
    if let Some(target) = model.target() {
        page += &format!("<p>A model of <b>{}</b>.</p>\n", escape::html(target));
    }
    page.extend(summary::warning(model).map(|warning| format!("<p class=warning>Warning: {warning}.</p>\n")));
    page += "<div class=side>";
    page += &facts("Fit", summary::facts(model));
    if let Some(Evidence { metrics: Some(metrics), data, .. }) = evidence {
        page += &facts(&format!("On {}", escape::html(data)), metrics::facts(metrics));
        page.extend(metrics::by_class(metrics).map(|rows| section("By class", 1, true, rows)));
        page.extend(metrics::confusion(metrics).map(|rows| section("Confusion", 1, true, rows)));
    }
    page += "</div>\n";
    let coefficients = summary::coefficients(model, SHOWN_COEFFICIENTS);
    page += &section("Coefficients", coefficients.names, true, coefficients.rows);
    page.extend(summary::tests(model).map(|tests| section("Joint tests", tests.names, true, tests.rows)));
    page.extend(
        summary::remarks(model, SHOWN_COEFFICIENTS).iter().map(|remark| format!("<p>{}</p>\n", escape::html(remark))),
    );

    page += "<h2>Plots</h2><div class=plots>\n";
    for kind in [Plot::Boundary, Plot::Coefficients, Plot::Roc, Plot::Pr, Plot::Calibration, Plot::Loss, Plot::Path] {
        // A picture that this model or data does not have is left out. As images, the others keep their ids apart.
        let Ok(chart) = kind.draw(model, evidence) else { continue };
        let image = base64::engine::general_purpose::STANDARD.encode(chart.svg());
        page += &format!("<img alt=\"{kind:?} plot\" src=\"data:image/svg+xml;base64,{image}\">\n");
    }
    page + "</div></body></html>\n"
}
