//! The scalars of one dispatch. One list gives their layout in Rust and in WGSL.

macro_rules! params {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// At binding 0 of every kernel. Each kernel's file says which it reads. Places and lengths count vec4s.
        #[derive(Clone, Copy, Default)]
        pub struct Params {
            $($(#[$doc])* pub $field: usize,)*
            pub seed: u32,
            pub seed_of_pairs: u32,
            pub held_out: Option<u8>,
            /// Whether to add to the output, and not replace it.
            pub adds: bool,
            pub lists: bool,
            pub is_iteration: bool,
            pub floor: f64,
            pub softening: f64,
            pub length: f64,
        }

        impl Params {
            fn sizes(&self) -> impl Iterator<Item = usize> {
                [$(self.$field,)*].into_iter()
            }
        }

        /// Their declaration, in the order of [`Params::words`].
        pub const DECLARATION: &str = concat!(
            "struct Params {\n",
            $("    ", stringify!($field), ": u32,\n",)*
            "    seed: u32, seed_of_pairs: u32, held_out: u32,\n",
            "    adds: u32, lists: u32, is_iteration: u32,\n",
            "    floor: f32, softening: f32, length: f32,\n",
            "}\n@group(0) @binding(0) var<uniform> params: Params;\n",
        );
    };
}

params! {
    /// These three are the recorder's.
    groups,
    groups_per_row,
    stamp,
    /// Rows, pairs or records.
    rows,
    /// The dense columns, and the vec4s that a row of them takes.
    columns,
    vectors,
    classes,
    /// The number of the shard's first row in the matrix.
    first_row,
    /// The input: its start, its width, and how far its rows lie apart.
    first,
    width,
    stride,
    /// The output's start, and how far its rows lie apart.
    output,
    output_stride,
    /// Where a model's terms and notes lie in a row of scores.
    terms,
    notes,
    /// Powers of two that shape a team of threads.
    lanes,
    across,
    rounds,
    /// 32-bit words with a bit for each row.
    words,
    /// One output's part of a sketch's vector.
    segment,
}

impl Params {
    pub fn words(&self) -> impl Iterator<Item = u32> {
        // Row numbers wrap, as they do in the host's random draws.
        let sizes = self.sizes().map(|size| size as u32);
        let choices = [self.seed, self.seed_of_pairs, self.held_out.map_or(u32::MAX, u32::from)];
        let flags = [self.adds, self.lists, self.is_iteration].map(u32::from);
        let numbers = [self.floor, self.softening, self.length].map(|number| (number.min(1e30) as f32).to_bits());
        sizes.chain(choices).chain(flags).chain(numbers)
    }
}
