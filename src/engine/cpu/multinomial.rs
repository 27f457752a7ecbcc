//! Many classes on one tile: two matrix products, with the softmax between them.

use super::by_column::{self, ByColumn};
use super::dense;
use super::link::{self, CLASS_STRIDE, Rows, TILE_ROWS};
use super::pass::{Kernel, Partial, Step};
use super::sparse;
use crate::engine::{Request, Sums, Want};
use crate::linalg::{self, Threads, view, view_mut};
use crate::matrix::{Shape, Span};
use crate::simd::{self, MAX_LANES, Real};
use fearless_simd::Simd;

/// A request, with its coefficients in the kernels' type and layout.
pub struct Multinomial<'a, T> {
    request: &'a Request<'a>,
    shape: &'a Shape,
    /// A row for each class, `stride` apart.
    dense: Vec<T>,
    stride: usize,
    sparse: ByColumn<T>,
}

/// Running sums over the columns.
pub struct Columns<T> {
    /// Σ r·x of the dense columns since the last flush, laid out as their coefficients are.
    recent: Vec<T>,
    /// Σ h·x and Σ h·x² likewise, after a place that the kernel needs and nothing reads.
    recent_curvature: [Vec<T>; 3],
    /// The same before the flush.
    gradient: Vec<f64>,
    curvature: [Vec<f64>; 2],
    intercepts: Vec<f64>,
    sparse_gradient: ByColumn<f64>,
    /// Σ h·x in the second place and Σ h·x² in the third.
    sparse_curvature: Vec<[f64; 4]>,
    /// A tile's logits or residuals, with all classes of a row side by side.
    by_row: Vec<T>,
}

impl<'a, T: Real> Kernel<'a, T> for Multinomial<'a, T> {
    type Columns = Columns<T>;
    const READS_IN_PLACE: bool = false;

    fn new(request: &'a Request<'a>, shape: &'a Shape) -> Self {
        let first = 1 + shape.dense_columns;
        let outputs = request.coefficients.chunks(1 + shape.columns);
        let dense = outputs.clone().flat_map(|output| dense::padded::<T>(&output[1..first])).collect();
        let sparse = ByColumn::of(&Vec::from_iter(outputs.map(|output| &output[first..])));
        Self { request, shape, dense, stride: shape.dense_columns.next_multiple_of(MAX_LANES), sparse }
    }

    fn tile_rows(_: &Shape) -> usize {
        TILE_ROWS
    }

    fn no_columns(&self) -> Columns<T> {
        Columns {
            recent: vec![T::of(0.0); self.dense.len()],
            recent_curvature: std::array::from_fn(|_| vec![T::of(0.0); self.stride]),
            gradient: vec![0.0; self.dense.len()],
            curvature: std::array::from_fn(|_| vec![0.0; self.shape.dense_columns]),
            intercepts: vec![0.0; self.shape.outputs()],
            sparse_gradient: ByColumn::zeros(0, self.shape.outputs()),
            sparse_curvature: vec![[0.0; 4]; self.shape.sparse_columns()],
            by_row: vec![T::of(0.0); TILE_ROWS * self.sparse.stride()],
        }
    }

    #[inline(always)]
    fn add_tile<S: Simd>(
        &self,
        simd: S,
        step: &Step<'a, '_, T>,
        rows: &mut Rows<T>,
        partial: &mut Partial<'a, Columns<T>>,
    ) {
        let span = &step.span;
        let want = self.request.want;
        let classes = self.shape.outputs();
        let height = span.rows.len();
        let x = view(step.staged, height, self.shape.dense_columns, self.stride);
        let w = view(&self.dense, classes, self.shape.dense_columns, self.stride);

        rows.load(span, self.request);
        linalg::add_product(view_mut(&mut rows.z, classes, height, CLASS_STRIDE), w, x.transpose(), Threads::One);
        self.add_sparse_logits(span, rows, &mut partial.columns.by_row);
        if span.block.excluded.is_some() {
            exclude_classes(span, rows, want);
        }
        if let Want::LargestLogit = want {
            return partial.add_spread(rows.largest_spread());
        }

        partial.add_totals(link::softmax(simd, rows));
        if let Want::Sketch(sampling) = want {
            partial.draws.add_pairs_of_many(simd, span, rows, sampling);
            partial.draws.copy_rows(span, step.affine, sampling);
        }
        if let Some(gram) = want.gram(self.shape) {
            partial.draws.add_picks(span, rows, gram);
        }
        if !step.sums_columns {
            return;
        }

        link::subtract_labels(rows);
        let columns = &mut partial.columns;
        for (class, total) in columns.intercepts.iter_mut().enumerate() {
            *total += simd::sum(simd, &rows.of_class(class)[..rows.count]);
        }
        let gradient = view_mut(&mut columns.recent, classes, self.shape.dense_columns, self.stride);
        linalg::add_product(gradient, view(&rows.z, classes, height, CLASS_STRIDE), x, Threads::One);
        if want.has_curvature() {
            dense::add_column_sums::<S, T, true>(simd, step.tile, (&rows.h, &rows.h), &mut columns.recent_curvature);
        }
        self.add_sparse_sums(span, rows, columns);
    }

    fn flush(&self, columns: &mut Columns<T>) {
        dense::flush(&mut columns.recent, &mut columns.gradient);
        for (recent, totals) in columns.recent_curvature[1..].iter_mut().zip(&mut columns.curvature) {
            dense::flush(recent, totals);
        }
    }

    fn add_up(&self, pieces: &[Columns<T>], sums: &mut Sums) {
        let first = 1 + self.shape.dense_columns;
        let mut sparse_gradients = Vec::new();
        for (class, output) in sums.gradient.chunks_mut(1 + self.shape.columns).enumerate() {
            let (dense, sparse) = output.split_at_mut(first);
            for piece in pieces {
                dense[0] += piece.intercepts[class];
                linalg::add_scaled(1.0, &piece.gradient[class * self.stride..], &mut dense[1..]);
            }
            sparse_gradients.push(sparse);
        }
        by_column::add_up(&Vec::from_iter(pieces.iter().map(|piece| &piece.sparse_gradient)), &mut sparse_gradients);
        if !self.request.want.has_curvature() {
            return;
        }
        for (which, totals) in [&mut sums.hx, &mut sums.hxx].into_iter().enumerate() {
            for piece in pieces {
                linalg::add_scaled(1.0, &piece.curvature[which], &mut totals[1..first]);
                sparse::add_component(&piece.sparse_curvature, 0, 1 + which, &mut totals[first..]);
            }
        }
    }
}

/// An excluded class gets no probability, and adds nothing to the spread of the logits.
fn exclude_classes<T: Real>(span: &Span, rows: &mut Rows<T>, want: Want) {
    for (i, row) in span.rows.clone().enumerate() {
        let of_label = rows.z[span.block.labels[row] as usize * CLASS_STRIDE + i];
        let logit = if matches!(want, Want::LargestLogit) { of_label } else { T::of(-1e30) };
        for (class, &is_excluded) in span.block.exclusions(row, rows.outputs()).iter().enumerate() {
            if is_excluded != 0 {
                rows.z[class * CLASS_STRIDE + i] = logit;
            }
        }
    }
}

impl<T: Real> Multinomial<'_, T> {
    #[inline(always)]
    fn add_sparse_logits(&self, span: &Span, rows: &mut Rows<T>, by_row: &mut [T]) {
        let Some(entries) = &span.block.sparse else { return };
        self.sparse.multiply(entries, span.rows.clone(), by_row);
        for (class, z) in rows.z.chunks_mut(CLASS_STRIDE).enumerate() {
            for (z, logits) in z[..span.rows.len()].iter_mut().zip(by_row.chunks_exact(self.sparse.stride())) {
                *z += logits[class];
            }
        }
    }

    #[inline(always)]
    fn add_sparse_sums(&self, span: &Span, rows: &Rows<T>, columns: &mut Columns<T>) {
        let Some(entries) = &span.block.sparse else { return };
        for (i, residuals) in columns.by_row.chunks_mut(self.sparse.stride()).take(span.rows.len()).enumerate() {
            for (residual, of_class) in residuals.iter_mut().zip(rows.z.chunks_exact(CLASS_STRIDE)) {
                *residual = of_class[i];
            }
        }
        columns.sparse_gradient.widen_to(self.shape.sparse_columns());
        columns.sparse_gradient.add_transposed_product(entries, span.rows.clone(), &columns.by_row);
        if self.request.want.has_curvature() {
            let h = |i: usize| rows.h[i].wide();
            sparse::add_column_sums(entries, span.rows.clone(), &mut columns.sparse_curvature, |i| {
                [0.0, h(i), h(i), 0.0]
            });
        }
    }
}
