//! The products route: the logits of every class of every model as one product, each model's link, and the sums over
//! the rows as further products. It takes any shape.

use super::drawing::Drawing;
use super::kernel::{Kernel, MOST_LANES, WORKGROUP};
use super::params::Params;
use super::pass::Pass;
use super::recorder::{Recorder, Scratch};
use super::results::{Results, Ticket};
use super::scores::Layout;
use super::sums::{ColumnSums, Fold, Records};
use super::tile::Tile;
use super::upload::Shard;
use crate::Result;
use crate::engine::{Request, Sums, Want};
use wgpu::Buffer;

/// Requests that have been recorded together.
pub struct Pending<'a> {
    pass: Pass<'a>,
    layout: Layout,
    models: Vec<Model<'a>>,
    /// For each shard, the sum of its rows' scores and, if some model wants it, their maximum.
    totals: Vec<Ticket>,
    maxima: Vec<Ticket>,
}

struct Model<'a> {
    request: &'a Request<'a>,
    drawing: Option<Drawing<'a>>,
    /// Σ r·x and then (Σ h·x, Σ h·x²), without the intercept.
    gradient: Option<Ticket>,
    moments: Option<Ticket>,
}

/// Sums over the rows of a stretch of their scores, with a row of `width` vec4s for each column.
struct ByColumn {
    buffer: Buffer,
    first: usize,
    width: usize,
    /// The terms have h twice, and the second takes x².
    is_of_terms: bool,
}

fn wants_gradient(request: &Request) -> bool {
    !matches!(request.want, Want::LargestLogit | Want::Loss)
}

impl<'a> Pending<'a> {
    pub fn record(pass: Pass<'a>, recorder: &mut Recorder, requests: &'a [Request<'a>]) -> Result<Self> {
        let layout = Layout { models: requests.len(), outputs: pass.matrix.shape().outputs() };
        let mut pending = Self { pass, layout, models: Vec::new(), totals: Vec::new(), maxima: Vec::new() };
        let theta = pending.send_theta(recorder, requests);
        for (number, request) in requests.iter().enumerate() {
            let drawing = Drawing::new(pass, recorder, request, number);
            pending.models.push(Model { request, drawing, gradient: None, moments: None });
        }

        // With two classes the residual is among the terms, so one product gives all sums.
        let has_gradient = requests.iter().any(wants_gradient);
        let has_curvature = requests.iter().any(|request| request.want.has_curvature());
        let columns = pass.matrix.shape().columns;
        let mut by_column = |is_of_terms: bool, first: usize, width: usize| {
            let buffer = recorder.scratch(Scratch::ColumnSums(is_of_terms.into()), 16 * columns * width);
            ByColumn { buffer, first, width, is_of_terms }
        };
        let residuals = (has_gradient && layout.outputs > 1).then(|| by_column(false, 0, layout.logits()));
        let has_terms = has_curvature || (has_gradient && layout.outputs == 1);
        let terms = has_terms.then(|| by_column(true, layout.terms(0), layout.models));

        for (number, shard) in pass.shards.iter().enumerate() {
            pass.cancel.check()?;
            let scores = recorder.scratch(Scratch::Scores, 16 * shard.rows.len() * layout.stride());
            pending.write_logits(recorder, shard, &theta, &scores);
            pending.link(recorder, shard, &scores);
            for sums in residuals.iter().chain(&terms) {
                pending.add_to_columns(recorder, shard, &scores, sums, Fold::of_shard(number));
            }
            pending.draw(recorder, shard, &scores)?;
        }
        pending.read_columns(recorder, residuals.as_ref(), terms.as_ref());
        Ok(pending)
    }

    /// θ crosses as it lies on the host, and the device spreads it into the layout of the products.
    fn send_theta(&self, recorder: &mut Recorder, requests: &[Request]) -> Buffer {
        let shape = self.pass.matrix.shape();
        let mut sent = Vec::new();
        for (model, request) in requests.iter().enumerate() {
            let narrowed: Vec<f32> = request.coefficients.iter().map(|&exact| exact as f32).collect();
            sent.push(recorder.sent(Scratch::Sent(model), &narrowed));
        }
        let theta = recorder.scratch(Scratch::Theta, 16 * (1 + shape.columns) * self.layout.logits());
        for (model, sent) in sent.iter().enumerate() {
            let params = Params {
                classes: self.layout.outputs,
                columns: 1 + shape.columns,
                stride: 4 * self.layout.logits(),
                first: model * self.layout.pitch(),
                ..Params::default()
            };
            let groups = shape.parameters().div_ceil(WORKGROUP);
            recorder.dispatch(Kernel::Transpose { to_host: false }, params, &[sent, &theta], groups);
        }
        theta
    }

    fn write_logits(&self, recorder: &mut Recorder, shard: &Shard, theta: &Buffer, scores: &Buffer) {
        let Params { rows, columns, vectors, .. } = shard.params;
        let width = self.layout.logits();
        let stride = self.layout.stride();
        let tile = Tile::covering(width);
        recorder.expect(16 * rows * (vectors + width), 4 * rows * columns * width);
        let params = Params { width, stride, ..shard.params };
        recorder.dispatch(Kernel::Logits(tile), params, &[&shard.x, theta, scores], tile.count(rows, width));
        if let Some([by_row, _]) = &shard.sparse {
            let first = (1 + columns) * width;
            let params = Params { first, width, stride: width, output_stride: stride, adds: true, ..Params::default() };
            by_row.multiply(recorder, params, [theta, scores], false, self.pass.scratch_bytes);
        }
    }

    /// Turns the logits into residuals, terms and notes, and sums those.
    fn link(&mut self, recorder: &mut Recorder, shard: &Shard, scores: &Buffer) {
        let rows = shard.rows.len();
        let detailed = shard.detailed;
        let mut has_maximum = false;
        recorder.expect(3 * 16 * rows * self.layout.stride(), 0);
        for model in 0..self.models.len() {
            let logits_only = matches!(self.models[model].request.want, Want::LargestLogit);
            has_maximum |= logits_only;
            let mut params = self.params_of(model, shard);
            params.lanes = params.width.div_ceil(4).next_power_of_two().min(MOST_LANES);
            let kernel = match self.layout.outputs {
                1 => Kernel::Logistic { detailed, logits_only },
                _ => Kernel::Softmax { detailed, logits_only },
            };
            recorder.dispatch(kernel, params, &[&shard.facts, scores], (rows * params.lanes).div_ceil(WORKGROUP));
        }
        let records = Records::new(scores, rows, self.layout.stride());
        self.totals.push(records.sum(recorder));
        if has_maximum {
            self.maxima.push(records.maximum(recorder));
        }
    }

    fn params_of(&self, model: usize, shard: &Shard) -> Params {
        self.layout.place(model, Params { held_out: self.models[model].request.held_out, ..shard.params })
    }

    fn add_to_columns(&self, recorder: &mut Recorder, shard: &Shard, scores: &Buffer, sums: &ByColumn, fold: Fold) {
        let ByColumn { first, width, is_of_terms, .. } = *sums;
        let params = Params { first, width, stride: self.layout.stride(), ..shard.params };
        if params.columns > 0 {
            let product = ColumnSums { x: &shard.x, right: scores, params, square_third: is_of_terms };
            product.record(recorder, fold, &sums.buffer, self.pass.scratch_bytes);
        }
        if let Some([_, by_column]) = &shard.sparse {
            let params =
                Params { output: params.columns * width, output_stride: width, adds: fold == Fold::Added, ..params };
            by_column.multiply(recorder, params, [scores, &sums.buffer], is_of_terms, self.pass.scratch_bytes);
        }
    }

    /// One wait brings the counts of all models that draw.
    fn draw(&mut self, recorder: &mut Recorder, shard: &Shard, scores: &Buffer) -> Result<()> {
        let mut counts = Vec::new();
        for (number, model) in self.models.iter().enumerate() {
            if let Some(drawing) = &model.drawing {
                counts.push(drawing.count(recorder, shard, scores, self.params_of(number, shard)));
            }
        }
        if !counts.is_empty() {
            recorder.wait()?;
        }
        let drawings = self.models.iter_mut().filter_map(|model| model.drawing.as_mut());
        for (drawing, counted) in drawings.zip(counts) {
            drawing.list(recorder, shard, scores, counted)?;
        }
        Ok(())
    }

    /// Each model's sums come back in the host's layout, with no padding.
    fn read_columns(&mut self, recorder: &mut Recorder, residuals: Option<&ByColumn>, terms: Option<&ByColumn>) {
        let columns = self.pass.matrix.shape().columns;
        let layout = self.layout;
        for (number, model) in self.models.iter_mut().enumerate() {
            // `count` floats of each column's row, from `first` on.
            let mut read = |sums: &ByColumn, first: usize, count: usize| {
                let (result, ticket) = recorder.result(count * columns);
                let params = Params { classes: count, columns, stride: 4 * sums.width, first, ..Params::default() };
                let groups = (count * columns).div_ceil(WORKGROUP);
                recorder.dispatch(Kernel::Transpose { to_host: true }, params, &[&sums.buffer, &result], groups);
                ticket
            };
            if wants_gradient(model.request) {
                model.gradient = match residuals {
                    Some(residuals) => Some(read(residuals, number * layout.pitch(), layout.outputs)),
                    None => terms.map(|terms| read(terms, 4 * number, 1)),
                };
            }
            if model.request.want.has_curvature() {
                model.moments = terms.map(|terms| read(terms, 4 * number + 1, 2));
            }
            if let Some(drawing) = &mut model.drawing {
                drawing.close(recorder);
            }
        }
    }

    pub fn collect(self, results: &mut Results) -> Result<Vec<Sums>> {
        let layout = self.layout;
        let totals = results.sum(&self.totals);
        let mut answers = Vec::new();
        for (number, model) in self.models.into_iter().enumerate() {
            let terms = &totals[4 * layout.terms(number)..];
            let notes = 4 * layout.notes(number);
            let mut sums = Sums::default();
            if matches!(model.request.want, Want::LargestLogit) {
                sums.largest_logit = results.largest(&self.maxima, notes);
            } else {
                sums.loss = totals[notes];
                sums.held_out_loss = totals[notes + 1];
            }
            if let Some(gradient) = model.gradient {
                let intercepts = if layout.outputs == 1 { terms } else { &totals[number * layout.pitch()..] };
                sums.gradient = with_intercepts(&intercepts[..layout.outputs], results.floats(gradient));
            }
            if let Some(moments) = model.moments {
                sums.hx = with_intercepts(&terms[1..3], results.floats(moments));
                sums.hxx = sums.hx.split_off(sums.hx.len() / 2);
            }
            if let Some(drawing) = model.drawing {
                drawing.collect(results, &mut sums)?;
            }
            answers.push(sums);
        }
        Ok(answers)
    }
}

/// Each intercept's sum, followed by its equal share of the columns' sums.
fn with_intercepts(intercepts: &[f64], columns: &[f32]) -> Vec<f64> {
    let width = columns.len() / intercepts.len();
    let mut sums = Vec::with_capacity(intercepts.len() + columns.len());
    for (output, &intercept) in intercepts.iter().enumerate() {
        sums.push(intercept);
        sums.extend(columns[output * width..][..width].iter().map(|&sum| f64::from(sum)));
    }
    sums
}
