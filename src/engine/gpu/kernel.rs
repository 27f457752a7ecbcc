//! The table of kernels, and what shapes the text of each. Constants come from here alone.

use super::source::Source;
use super::tile::Tile;
use crate::engine::sketch::{EXTRA_PAIRS, HEAD};
use crate::engine::softening::LARGEST_MARGIN;
use crate::linalg::conjugate::{CAREFUL, ROUGH};
use crate::random::MIXERS;

/// Threads in most workgroups: the most that every adapter allows.
pub const WORKGROUP: usize = 256;
/// A team that exchanges values for each row or pair has no more threads than a usual subgroup.
pub const MOST_LANES: usize = 32;
/// Enough workgroups in one dispatch to fill a large card.
pub const BUSY_GROUPS: usize = 1_024;
/// Records that one workgroup of `reduce` folds.
pub const FAN_IN: usize = 256;
/// The most members that one team of `member_sums` adds up.
pub const MEMBER_RUN: usize = 128;
/// Rows that `gram` stages at a time.
pub const GRAM_BATCH: usize = 16;
/// The chains of `peak`, and the links of each in a round.
pub const PEAK_CHAINS: usize = 8;
pub const PEAK_LINKS: usize = 16;
/// vec4s that a thread of the fused kernel can hold of one row, beside its sums.
const MAX_PER_LANE: usize = 4;
/// The widest row of the fused kernel, in vec4s.
pub const MAX_FUSED_VECTORS: usize = WORKGROUP * MAX_PER_LANE;

/// The vectors that `sketch/conjugate.wgsl` is given, in the order of their buffer.
pub const CONSTANT_VECTORS: [&str; 4] = ["RIDGE", "MEAN", "SCALE", "DESCENT"];

/// The vectors that it works on, in the order of theirs.
#[derive(Clone, Copy, Debug)]
pub enum Vector {
    Solution,
    Residual,
    Standardised,
    Preconditioned,
    Direction,
    Product,
}

impl Vector {
    pub const ALL: [Self; 6] =
        [Self::Solution, Self::Residual, Self::Standardised, Self::Preconditioned, Self::Direction, Self::Product];
}

/// How its solve stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Running,
    Solved,
    Truncated,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Running, Self::Solved, Self::Truncated];
}

/// A variant of the fused kernel. `shaders/fused.wgsl` explains the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fused {
    /// vec4s in a row.
    pub vectors: usize,
    /// Also sums h·x and h·x².
    pub curvature: bool,
    /// Rows have weights, offsets or folds.
    pub detailed: bool,
    /// Writes r and h of each row.
    pub keep_rows: bool,
    /// Writes |z| of each row.
    pub logits_only: bool,
}

impl Fused {
    /// Threads that share a row: few, to keep exchanges short, but enough to read 64 bytes side by side.
    fn lanes(self) -> usize {
        self.vectors.div_ceil(MAX_PER_LANE).max(self.vectors.min(4)).next_power_of_two()
    }

    fn per_lane(self) -> usize {
        self.vectors.div_ceil(self.lanes())
    }

    /// Rows that a team takes in one turn: about eight loads in flight for each thread, or fewer if the sums
    /// of curvature need the registers.
    pub(super) fn rows_at_once(self) -> usize {
        let loads = if self.curvature { 6 } else { 8 };
        (loads / self.per_lane()).min(4)
    }

    /// Rows that a workgroup takes in one turn.
    pub(super) fn rows_per_turn(self) -> usize {
        WORKGROUP / self.lanes() * self.rows_at_once()
    }

    /// vec4s in a record of partial sums.
    pub(super) fn record_width(self) -> usize {
        1 + self.vectors * if self.curvature { 3 } else { 1 }
    }
}

/// A function of `shaders/sketch/conjugate.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Stage {
    Start,
    Standardise,
    Restore,
    Centre,
    Turn,
    Direct,
    Measure,
    Judge,
    Advance,
}

impl Stage {
    /// In order.
    pub const ALL: [Self; 9] = {
        use Stage::*;
        [Start, Standardise, Restore, Centre, Turn, Direct, Measure, Judge, Advance]
    };
}

/// A compute shader, with whatever shapes its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is described in its file under shaders/")]
pub enum Kernel {
    Fused(Fused),
    Logits(Tile),
    Logistic { detailed: bool, logits_only: bool },
    Softmax { detailed: bool, logits_only: bool },
    ColumnSums { tile: Tile, square_third: bool },
    Sparse { gather: bool, has_values: bool, square_third: bool },
    Transpose { to_host: bool },
    Reduce { maximum: bool },
    Draw { detailed: bool, sketch: bool },
    Gram { side: usize },
    Ranks,
    Members { detailed: bool },
    Moves,
    Respond,
    MemberSums { moment: bool, square: bool },
    ClassSums,
    Standardise,
    Relate { upper: bool },
    Conjugate(Stage),
    Along,
    Echo,
    Peak,
}

macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!("../../../shaders/", $name, ".wgsl"))
    };
}

impl Kernel {
    /// The whole WGSL module. Only kernels whose threads exchange values have a variant with subgroups.
    pub fn source(self, subgroups: bool) -> String {
        let mut source = self.own_source();
        let exchanges = source.has(shader!("shared/lanes"));
        source = source.file(shader!("shared/mark"));
        source =
            source.file(if subgroups && exchanges { shader!("shared/subgroups") } else { shader!("shared/portable") });
        source.size("THREADS", self.threads()).text()
    }

    fn threads(self) -> usize {
        match self {
            Self::Logits(tile) | Self::ColumnSums { tile, .. } => tile.threads(),
            Self::Gram { side } => side * side,
            _ => WORKGROUP,
        }
    }

    fn own_source(self) -> Source {
        let lanes = shader!("shared/lanes");
        let pair = shader!("shared/pair");
        match self {
            Self::Fused(fused) => link(shader!("fused"), fused.detailed, fused.logits_only)
                .file(lanes)
                .size("VECTORS", fused.vectors)
                .size("LANES", fused.lanes())
                .size("PER_LANE", fused.per_lane())
                .size("ROWS_AT_ONCE", fused.rows_at_once())
                .flag("CURVATURE", fused.curvature)
                .flag("KEEP_ROWS", fused.keep_rows),
            Self::Logits(tile) => tiled(shader!("logits"), tile).flag("LEFT_BY_ROW", true).flag("SQUARE_THIRD", false),
            Self::Logistic { detailed, logits_only } => link(shader!("logistic"), detailed, logits_only),
            Self::Softmax { detailed, logits_only } => link(shader!("softmax"), detailed, logits_only).file(lanes),
            Self::ColumnSums { tile, square_third } => {
                tiled(shader!("column_sums"), tile).flag("LEFT_BY_ROW", false).flag("SQUARE_THIRD", square_third)
            }
            Self::Sparse { gather, has_values, square_third } => Source::of(shader!("sparse"))
                .file(lanes)
                .flag("GATHER", gather)
                .flag("HAS_VALUES", has_values)
                .flag("SQUARE_THIRD", square_third),
            Self::Transpose { to_host } => Source::of(shader!("transpose")).flag("TO_HOST", to_host),
            Self::Reduce { maximum } => {
                Source::of(shader!("reduce")).file(lanes).size("FAN_IN", FAN_IN).flag("MAXIMUM", maximum)
            }
            Self::Draw { detailed, sketch } => link(shader!("draw"), detailed, false)
                .file(pair)
                .file(shader!("shared/scan"))
                .flag("SKETCH", sketch)
                .size("MIXER_0", MIXERS[0] as usize)
                .size("MIXER_1", MIXERS[1] as usize)
                .number("EXTRA_PAIRS", EXTRA_PAIRS),
            Self::Gram { side } => Source::of(shader!("gram")).file(pair).size("SIDE", side).size("BATCH", GRAM_BATCH),
            Self::Ranks => Source::of(shader!("sketch/ranks")).file(shader!("shared/scan")),
            Self::Members { detailed } => on_sketch(shader!("sketch/members"))
                .file(shader!("shared/facts"))
                .flag("DETAILED", detailed)
                .number("LARGEST_MARGIN", LARGEST_MARGIN),
            Self::Moves => on_sketch(shader!("sketch/moves")).file(lanes),
            Self::Respond => on_sketch(shader!("sketch/respond")),
            Self::MemberSums { moment, square } => {
                on_sketch(shader!("sketch/member_sums")).flag("MOMENT", moment).flag("SQUARE", square)
            }
            Self::ClassSums => on_sketch(shader!("sketch/class_sums")).file(lanes),
            Self::Standardise => on_sketch(shader!("sketch/standardise")),
            Self::Relate { upper } => on_sketch(shader!("sketch/relate")).file(lanes).flag("UPPER", upper),
            Self::Conjugate(stage) => on_sketch(shader!("sketch/conjugate"))
                .file(lanes)
                .numbered(Stage::ALL.map(constant_name))
                .size("STAGE", stage as usize)
                .number("ROUGH", ROUGH)
                .number("CAREFUL", CAREFUL),
            Self::Along => with_math(Source::of(shader!("sketch/along"))).file(pair).file(lanes),
            Self::Echo => Source::of(shader!("echo")).file(lanes),
            Self::Peak => Source::of(shader!("peak")).size("CHAINS", PEAK_CHAINS).size("LINKS", PEAK_LINKS),
        }
    }
}

/// A variant's name in WGSL.
fn constant_name(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_uppercase()
}

fn with_math(source: Source) -> Source {
    use crate::simd::{LN_2_PARTS, Real};
    source
        .file(shader!("shared/math"))
        .number("EXP_LIMIT", f32::EXP_LIMIT)
        .number("LEAST_CURVATURE", crate::engine::LEAST_CURVATURE)
        .number("LOG2_E", std::f64::consts::LOG2_E)
        .number("LN_2", std::f64::consts::LN_2)
        .number("LN_2_HIGH", LN_2_PARTS[0])
        .number("LN_2_LOW", LN_2_PARTS[1])
}

/// A kernel that works with rows' labels and probabilities.
fn link(text: &'static str, detailed: bool, logits_only: bool) -> Source {
    with_math(Source::of(text))
        .file(shader!("shared/facts"))
        .flag("DETAILED", detailed)
        .flag("LOGITS_ONLY", logits_only)
}

fn tiled(text: &'static str, tile: Tile) -> Source {
    let mut source = Source::of(text).file(shader!("shared/tiles"));
    for (name, size) in tile.constants() {
        source = source.size(name, size);
    }
    source
}

fn on_sketch(text: &'static str) -> Source {
    Source::of(text)
        .file(shader!("sketch/layout"))
        .file(shader!("shared/pair"))
        .size("HEAD", HEAD / 4)
        .size("RUN", MEMBER_RUN)
        .numbered(CONSTANT_VECTORS)
        .numbered(Vector::ALL.map(constant_name))
        .numbered(Outcome::ALL.map(constant_name))
}
