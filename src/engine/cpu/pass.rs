//! One pass: fixed pieces of rows in parallel, each a tile at a time, added up in order.

use super::dense::{ROW_GROUP, Tile, padded};
use super::draws::Draws;
use super::gram;
use super::link::{Rows, TILE_ROWS, Totals};
use crate::engine::{Request, Sums, outer};
use crate::linalg::{self, Symmetric};
use crate::matrix::{Affine, Matrix, Order, Shape, Span};
use crate::simd::{MAX_LANES, Real};
use crate::{Cancel, Result};
use fearless_simd::{Level, Simd, dispatch};

/// Sums in `T` move to f64 after this many tiles.
const TILES_PER_FLUSH: usize = 16;

/// The work of one request on each tile.
pub trait Kernel<'a, T>: Sync {
    /// Running sums over the columns.
    type Columns: Send;
    /// Whether it can do without [`Step::staged`].
    const READS_IN_PLACE: bool;

    fn new(request: &'a Request<'a>, shape: &'a Shape) -> Self;
    fn tile_rows(shape: &Shape) -> usize;
    fn no_columns(&self) -> Self::Columns;
    fn add_tile<S: Simd>(
        &self,
        simd: S,
        step: &Step<'a, '_, T>,
        rows: &mut Rows<T>,
        partial: &mut Partial<'a, Self::Columns>,
    );
    /// Moves the recent sums in `T` to f64.
    fn flush(&self, columns: &mut Self::Columns);
    /// Adds the sums of all pieces, in order.
    fn add_up(&self, pieces: &[Self::Columns], sums: &mut Sums);
}

/// One tile of a pass.
pub struct Step<'a, 'b, T> {
    pub span: Span<'a>,
    pub tile: Tile<'b, T>,
    /// The dense columns in working units, each row padded to whole vectors. Empty if the tile is read in place.
    pub staged: &'b [T],
    /// From the block's units to the working ones.
    pub affine: &'b Affine,
    pub sums_columns: bool,
}

/// One request's running sums over one piece.
pub struct Partial<'a, Columns> {
    pub columns: Columns,
    pub draws: Draws<'a>,
    totals: Totals,
    largest_spread: f64,
    gram: Symmetric,
}

impl<Columns> Partial<'_, Columns> {
    #[inline(always)]
    pub fn add_totals(&mut self, more: Totals) {
        self.totals.loss += more.loss;
        self.totals.held_out_loss += more.held_out_loss;
        self.totals.h += more.h;
    }

    #[inline(always)]
    pub fn add_spread(&mut self, spread: f64) {
        self.largest_spread = self.largest_spread.max(spread);
    }
}

/// What a pass is over, and what it is for.
pub struct Pass<'a> {
    pub matrix: &'a Matrix,
    pub level: Level,
    pub requests: &'a [Request<'a>],
    /// Without the sums over columns, a pass is only good for its losses and draws.
    pub sums_columns: bool,
    pub cancel: &'a Cancel,
}

impl<'a> Pass<'a> {
    pub fn run<T: Real, K: Kernel<'a, T>>(&self) -> Result<Vec<Sums>> {
        let shape = self.matrix.shape();
        let mut kernels = Vec::new();
        for request in self.requests {
            assert_eq!(request.coefficients.len(), shape.parameters());
            kernels.push(K::new(request, shape));
        }
        let pieces = self.matrix.pieces_for(shape.parameters());
        let mut by_request: Vec<Vec<_>> = kernels.iter().map(|_| Vec::new()).collect();
        for partials in self.matrix.map_pieces(pieces, |spans| self.piece(&kernels, &spans)) {
            for (list, partial) in by_request.iter_mut().zip(partials?) {
                list.push(partial);
            }
        }
        let mut answers = Vec::new();
        for ((request, kernel), partials) in self.requests.iter().zip(&kernels).zip(by_request) {
            answers.push(self.add_up(request, kernel, partials)?);
        }
        Ok(answers)
    }

    fn add_up<T: Real, K: Kernel<'a, T>>(
        &self,
        request: &Request,
        kernel: &K,
        partials: Vec<Partial<K::Columns>>,
    ) -> Result<Sums> {
        let shape = self.matrix.shape();
        let mut sums = if self.sums_columns { Sums::zeros(shape, request.want) } else { Sums::default() };
        sums.gram = Symmetric::zeros(partials[0].gram.side);
        let mut columns = Vec::new();
        let mut picks = Vec::new();
        for partial in partials {
            sums.loss += partial.totals.loss;
            sums.held_out_loss += partial.totals.held_out_loss;
            sums.largest_logit = sums.largest_logit.max(partial.largest_spread);
            if !sums.hx.is_empty() {
                sums.hx[0] += partial.totals.h;
                sums.hxx[0] += partial.totals.h;
            }
            linalg::add_scaled(1.0, &partial.gram.values, &mut sums.gram.values);
            sums.sketch.extend(partial.draws.writer.sketch);
            picks.extend(partial.draws.picks);
            columns.push(partial.columns);
        }
        if !sums.gradient.is_empty() {
            kernel.add_up(&columns, &mut sums);
        }
        if let Some(gram) = request.want.gram(shape)
            && sums.gram.side == 0
        {
            sums.gram = gram::of_picks::<T>(self.matrix, &picks, gram, self.cancel)?;
        }
        outer::complete::<T>(self.matrix, request, &mut sums, self.cancel)?;
        Ok(sums)
    }

    fn piece<T: Real, K: Kernel<'a, T>>(
        &self,
        kernels: &[K],
        spans: &[Span<'a>],
    ) -> Result<Vec<Partial<'a, K::Columns>>> {
        let shape = self.matrix.shape();
        let columns = shape.dense_columns;
        let stride = columns.next_multiple_of(MAX_LANES);
        let no_sums = |kernel: &K| Partial {
            columns: kernel.no_columns(),
            draws: Draws::default(),
            totals: Totals { loss: 0.0, held_out_loss: 0.0, h: 0.0 },
            largest_spread: 0.0,
            gram: Symmetric::default(),
        };
        let mut partials: Vec<_> = kernels.iter().map(no_sums).collect();
        let mut rows = Rows::new(shape.outputs());
        let mut buffer = Vec::new();
        let mut trail = self.matrix.trail();
        let as_staged = [padded(&vec![1.0; columns]), padded(&vec![0.0; columns])];

        for whole in spans {
            let dense = &whole.block.dense;
            let affine = &dense.frame.to(self.matrix.frame());
            let units = [padded::<T>(&affine.factor), padded(&affine.term)];
            let units_fit = units[0].iter().zip(&affine.factor).all(|(short, &exact)| short.wide() == exact);
            let in_place = if K::READS_IN_PLACE && units_fit { dense.as_rows_of::<T>() } else { None };
            let height = if dense.order == Order::ColumnMajor { TILE_ROWS } else { K::tile_rows(shape) };

            for (number, top) in whole.rows.clone().step_by(height).enumerate() {
                let span = Span { rows: top..whole.rows.end.min(top + height), ..*whole };
                let is_last = span.rows.end == whole.rows.end;
                trail.visit(span.block, span.rows.clone());
                let count = span.rows.len().next_multiple_of(ROW_GROUP);
                let tile = match in_place {
                    Some(values) if count == span.rows.len() => {
                        Tile::new(&values[top * columns..], columns, count, columns, &units)
                    }
                    _ => None,
                };
                let (tile, staged) = match tile {
                    Some(tile) => (tile, &[][..]),
                    None => {
                        buffer.resize(count * stride, T::of(0.0));
                        dense.tile(span.rows.clone(), affine, &mut buffer, stride);
                        let tile = Tile::new(&buffer, stride, count, columns, &as_staged).expect("padded rows");
                        (tile.without_prefetch(), &buffer[..])
                    }
                };
                let step = Step { span, tile, staged, affine, sums_columns: self.sums_columns };
                for (kernel, partial) in kernels.iter().zip(&mut partials) {
                    dispatch!(self.level, simd => kernel.add_tile(simd, &step, &mut rows, partial));
                }
                if (number + 1) % TILES_PER_FLUSH == 0 || is_last {
                    self.cancel.check()?;
                    for (kernel, partial) in kernels.iter().zip(&mut partials) {
                        kernel.flush(&mut partial.columns);
                    }
                }
            }
        }
        drop(trail);

        // A narrow Gram matrix is cheap to keep for each piece, and its rows are still in cache.
        for (request, partial) in self.requests.iter().zip(&mut partials) {
            if let Some(gram) = request.want.gram(shape)
                && gram.side(shape) < linalg::PARALLEL_SIDE / 3
            {
                let picks = std::mem::take(&mut partial.draws.picks);
                partial.gram = gram::of_picks::<T>(self.matrix, &picks, gram, self.cancel)?;
            }
        }
        Ok(partials)
    }
}
