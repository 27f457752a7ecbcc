//! The one place that knows how the plotting library lays out and renders.

use crate::error::printable;
use crate::{Error, Result};
use kuva::prelude::*;
use std::path::Path;

/// Okabe and Ito's colours, which stay apart for colour-blind readers, and three more.
const COLOURS: [&str; 10] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", "#7b4fa3", "#999999", "#222222"];
/// The most series in one chart.
pub const MOST_SERIES: usize = COLOURS.len();
pub const GUIDE: &str = "#888888";

pub fn colour(series: usize) -> &'static str {
    COLOURS[series % COLOURS.len()]
}

/// Users' text for a label: short, printable, and with no dollar sign taken for mathematics.
pub fn label(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let short = if text.chars().count() > 40 { text.chars().take(39).chain(['…']).collect() } else { text };
    short.replace('$', "\\$")
}

pub fn line(points: impl IntoIterator<Item = (f64, f64)>, colour: &str) -> LinePlot {
    LinePlot::new().with_data(points).with_color(colour).with_stroke_width(2.0)
}

pub fn dots(points: impl IntoIterator<Item = (f64, f64)>, colour: &str) -> ScatterPlot {
    ScatterPlot::new().with_data(points).with_color(colour).with_size(3.5)
}

/// Axes, and what is drawn on them.
pub struct Panel {
    plots: Vec<Plot>,
    layout: Layout,
}

impl Panel {
    pub fn new(title: &str, (x, y): (&str, &str), plots: Vec<Plot>) -> Self {
        Self { layout: Layout::auto_from_plots(&plots).with_title(title).with_x_label(x).with_y_label(y), plots }
    }

    pub fn with(self, change: impl FnOnce(Layout) -> Layout) -> Self {
        Self { layout: change(self.layout), ..self }
    }

    pub fn within(self, x: (f64, f64), y: (f64, f64)) -> Self {
        self.with(|layout| layout.with_x_axis_min(x.0).with_x_axis_max(x.1).with_y_axis_min(y.0).with_y_axis_max(y.1))
    }
}

/// A finished picture.
pub struct Chart(kuva::render::render::Scene);

impl From<Panel> for Chart {
    fn from(panel: Panel) -> Self {
        Self(render_multiple(panel.plots, panel.layout))
    }
}

impl Chart {
    /// One panel above the other.
    pub(super) fn stacked(panels: [Panel; 2]) -> Self {
        let (plots, layouts) = panels.into_iter().map(|panel| (panel.plots, panel.layout)).unzip();
        Self(Figure::new(2, 1).with_cell_size(860.0, 420.0).with_plots(plots).with_layouts(layouts).render())
    }

    /// Writes SVG or PNG, as the name's ending says.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = if Self::is_png(path.as_ref())? { self.png()? } else { self.svg().into_bytes() };
        crate::output::save(path.as_ref(), &bytes)
    }

    /// Fails unless the name is that of a picture.
    pub(crate) fn is_png(path: &Path) -> Result<bool> {
        match path.extension().unwrap_or_default().to_ascii_lowercase() {
            ending if ending == "svg" || ending == "png" => Ok(ending == "png"),
            _ => Err(Error::Usage("the output's name must end in .svg or .png".into())),
        }
    }

    /// The picture as SVG.
    pub fn svg(&self) -> String {
        SvgBackend::new().render_scene(&self.0)
    }

    /// The picture as PNG.
    pub fn png(&self) -> Result<Vec<u8>> {
        let pixels = kuva::backend::raster::RasterBackend::new().with_scale(2.0).render_scene(&self.0);
        pixels.map_err(|cause| Error::Input(format!("the picture could not be drawn ({cause}). Try SVG")))
    }
}
