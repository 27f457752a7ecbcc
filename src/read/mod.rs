//! From bytes to typed columns or arrays, one file for each format.

mod array;
mod arrow;
mod batch;
mod chunks;
mod csv;
mod date;
mod file;
mod handle;
mod holdout;
mod labels;
mod libsvm;
mod names;
mod npy;
mod npz;
pub mod number;
mod options;
mod scan;
mod source;
mod sparse_layout;
mod table;

pub use array::{Array, ArrayPart, MAX_FEATURES};
pub use batch::{Batch, Column, Numbers, Parse, Place, Text, TextBuilder};
pub use date::{DATE_FORMATS, DateFormat};
pub use file::expand;
pub use holdout::Strata;
pub use labels::{Labels, MAX_CLASSES, check_class_count};
pub use libsvm::{Libsvm, LibsvmRows};
pub use names::NameIndex;
pub use number::Decimal;
pub use options::{Format, ReadOptions};
pub use scan::{Job, Jobs, scan};
pub use source::Source;
pub use sparse_layout::SparseLayout;
pub use table::Table;
