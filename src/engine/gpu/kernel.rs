//! The table of kernels, and the WGSL text of each variant. Constants and layouts come from here alone.

use crate::random::MIXERS;
use crate::simd::{LN_2_PARTS, Real};
use std::fmt::Write;

/// Threads in a workgroup: the most that every adapter allows.
pub const WORKGROUP: usize = 256;
/// Workgroups along one axis of a dispatch.
pub const MAX_GROUPS: usize = 65_535;
/// The most rows that a thread adds up in f32 before sums are combined as a tree.
pub const RUN: usize = 64;
/// Records that one workgroup of `reduce` folds.
pub const FAN_IN: usize = 256;
/// Rows that `pick` lists together, and that one workgroup of `gram` takes.
pub const SEGMENT: usize = 8_192;
/// vec4s that a thread of the fused kernel can hold of one row, beside its sums.
const MAX_PER_LANE: usize = 4;
/// The widest row of the fused kernel, in vec4s.
pub const MAX_FUSED_VECTORS: usize = WORKGROUP * MAX_PER_LANE;

macro_rules! params {
    ($($(#[$doc:meta])* $field:ident: $type:ident,)*) => {
        /// The scalars of one dispatch, at binding 0 of every kernel.
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct Params { $($(#[$doc])* pub $field: $type,)* }
        const PARAMS: &str = concat!(
            "struct Params {", $(" ", stringify!($field), ": ", stringify!($type), ",",)* " }\n",
            "@group(0) @binding(0) var<uniform> params: Params;\n",
        );
    };
}
params! {
    rows: u32,
    /// vec4s in a row or record.
    width: u32,
    rounds: u32,
    /// Where the output starts, in vec4s.
    output: u32,
    /// The number of the first row or segment.
    first: u32,
    held_out: u32,
    seed: u32,
    floor: f32,
    adds: u32,
}

/// A variant of the fused kernel. `shaders/fused.wgsl` explains the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fused {
    /// vec4s in a row. With none, only the logits of other kernels are used.
    pub vectors: usize,
    /// Also sums h·x and h·x².
    pub curvature: bool,
    /// Rows have weights, offsets or folds.
    pub detailed: bool,
    /// Adds logits from other kernels.
    pub more_logits: bool,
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

    /// Rows that a team takes in one turn: about eight loads in flight for each thread.
    pub(super) fn rows_at_once(self) -> usize {
        (8 / self.per_lane().max(1)).min(4)
    }

    /// Rows that a workgroup takes in one turn.
    pub fn rows_per_turn(self) -> usize {
        WORKGROUP / self.lanes() * self.rows_at_once()
    }

    /// vec4s in a record of partial sums.
    pub(super) fn record_width(self) -> usize {
        1 + self.vectors * if self.curvature { 3 } else { 1 }
    }
}

/// A variant of the kernel for many classes. Its flags are those of [`Fused`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Softmax {
    pub classes: usize,
    pub curvature: bool,
    pub detailed: bool,
    pub more_logits: bool,
    pub logits_only: bool,
}

impl Softmax {
    /// Rows whose logits fit workgroup memory.
    pub(super) fn tile(classes: usize) -> usize {
        (1_920 / classes.div_ceil(4)).min(RUN)
    }
}

/// A compute shader, with whatever shapes its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is described in its file under shaders/")]
pub enum Kernel {
    Fused(Fused),
    Softmax(Softmax),
    WideLogits,
    WideGradient { curvature: bool },
    Reduce { lanes: usize, maximum: bool },
    Sparse { lanes: usize, gather: bool, has_values: bool, square_third: bool },
    Echo,
    Pick,
    Gram { side: usize },
}

macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!("../../../shaders/", $name, ".wgsl"))
    };
}

/// Threads in a team of `echo`.
pub const ECHO_LANES: usize = 16;

impl Kernel {
    /// The whole WGSL module.
    pub fn source(self, subgroups: bool) -> String {
        let exchange = if subgroups { shader!("shared/subgroups") } else { shader!("shared/portable") };
        let (lanes, math) = (shader!("shared/lanes"), shader!("shared/math"));
        let mut sizes = vec![("WORKGROUP", WORKGROUP), ("MAX_GROUPS", MAX_GROUPS), ("SEGMENT", SEGMENT)];
        let mut flags = Vec::new();
        let files = match self {
            Self::Fused(fused) => {
                sizes.extend([("VECTORS", fused.vectors), ("LANES", fused.lanes()), ("PER_LANE", fused.per_lane())]);
                sizes.push(("ROWS_AT_ONCE", fused.rows_at_once()));
                flags.extend([("CURVATURE", fused.curvature), ("DETAILED", fused.detailed)]);
                flags.extend([("MORE_LOGITS", fused.more_logits), ("KEEP_ROWS", fused.keep_rows)]);
                flags.push(("LOGITS_ONLY", fused.logits_only));
                vec![exchange, lanes, math, shader!("shared/facts"), shader!("fused")]
            }
            Self::Softmax(Softmax { classes, curvature, detailed, more_logits, logits_only }) => {
                sizes.extend([("CLASSES", classes), ("GROUPS", classes.div_ceil(4)), ("TILE", Softmax::tile(classes))]);
                sizes.push(("HALVINGS", crate::simd::halvings(classes)));
                flags.extend([("CURVATURE", curvature), ("DETAILED", detailed)]);
                flags.extend([("MORE_LOGITS", more_logits), ("LOGITS_ONLY", logits_only)]);
                vec![math, shader!("shared/facts"), shader!("softmax")]
            }
            Self::WideLogits => {
                sizes.push(("LANES", WORKGROUP));
                vec![exchange, lanes, shader!("wide_logits")]
            }
            Self::WideGradient { curvature } => {
                flags.push(("CURVATURE", curvature));
                vec![shader!("wide_gradient")]
            }
            Self::Reduce { lanes, maximum } => {
                sizes.extend([("LANES", lanes), ("FAN_IN", FAN_IN)]);
                flags.push(("MAXIMUM", maximum));
                vec![shader!("reduce")]
            }
            Self::Sparse { lanes: team, gather, has_values, square_third } => {
                sizes.push(("LANES", team));
                flags.extend([("GATHER", gather), ("HAS_VALUES", has_values), ("SQUARE_THIRD", square_third)]);
                vec![exchange, lanes, shader!("sparse")]
            }
            Self::Echo => {
                sizes.push(("LANES", ECHO_LANES));
                vec![exchange, lanes, shader!("echo")]
            }
            Self::Pick => {
                sizes.extend([("MIXER_0", MIXERS[0] as usize), ("MIXER_1", MIXERS[1] as usize)]);
                vec![shader!("shared/drawn"), shader!("pick")]
            }
            Self::Gram { side } => {
                sizes.extend([("SIDE", side), ("BATCH", 32)]);
                vec![shader!("shared/drawn"), shader!("gram")]
            }
        };
        let numbers = [
            ("EXP_LIMIT", f32::EXP_LIMIT),
            ("LEAST_CURVATURE", crate::engine::LEAST_CURVATURE),
            ("LOG2_E", std::f64::consts::LOG2_E),
            ("LN_2_HIGH", LN_2_PARTS[0]),
            ("LN_2_LOW", LN_2_PARTS[1]),
        ];
        let constants = (sizes.iter().map(|(name, size)| format!("const {name} = {size}u;\n")))
            .chain(flags.iter().map(|(name, flag)| format!("const {name} = {flag};\n")))
            .chain(numbers.iter().map(|(name, number)| format!("const {name} = {number:?};\n")));
        constants.collect::<String>() + PARAMS + &unroll(&files.concat(), &sizes)
    }
}

/// Writes out each `for_each (NAME, COUNT) { … }` as COUNT blocks, with NAME a constant in each.
/// naga does not unroll, and an array that is indexed by a variable leaves the registers.
fn unroll(text: &str, sizes: &[(&str, usize)]) -> String {
    let Some((before, rest)) = text.split_once("for_each (") else { return text.into() };
    let (name, rest) = rest.split_once(", ").expect("a name");
    let (count, rest) = rest.split_once(") {").expect("a count");
    let named = sizes.iter().find(|size| size.0 == count).map(|size| size.1);
    let count = named.or(count.parse().ok()).expect("a known size");
    let mut depth = 1;
    let end = rest.find(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0
    });
    let (body, after) = rest.split_at(end.expect("a closing brace"));
    let body = unroll(body, sizes);
    let mut unrolled = before.to_owned();
    for index in 0..count {
        write!(unrolled, "{{ const {name} = {index}u;{body}}}").expect("writing to a string");
    }
    unrolled + &unroll(&after[1..], sizes)
}
