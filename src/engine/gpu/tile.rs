//! The shapes of the tiles that `shaders/shared/tiles.wgsl` multiplies.

/// Rows of every tile.
pub const TILE_HEIGHT: usize = 128;
/// Loading a tile's rows costs about as much as this many more vec4s of its breadth.
const LOAD_COST: usize = 3;

/// The shape of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// The threads form a grid of this size.
    across: usize,
    down: usize,
    /// Patches of 4 × 4 sums that one thread has side by side.
    wide: usize,
    /// Depths that are staged at a time. The narrow tiles are bound by memory, so they keep more loads in flight.
    depth: usize,
}

impl Tile {
    /// 128, 64, 32 and 16 floats broad.
    pub const ALL: [Self; 4] = [
        Self { across: 16, down: 16, wide: 2, depth: 8 },
        Self { across: 16, down: 16, wide: 1, depth: 16 },
        Self { across: 8, down: 32, wide: 1, depth: 16 },
        Self { across: 4, down: 32, wide: 1, depth: 16 },
    ];

    /// The one that covers this many vec4s with the least work.
    pub fn covering(width: usize) -> Self {
        let work = |tile: &Self| width.div_ceil(tile.breadth()) * (tile.breadth() + LOAD_COST);
        Self::ALL.into_iter().min_by_key(work).expect("tiles")
    }

    fn breadth(self) -> usize {
        self.across * self.wide
    }

    /// Threads in its workgroup.
    pub fn threads(self) -> usize {
        self.across * self.down
    }

    /// A slice of the sum wastes nothing if it is a multiple of this.
    pub fn depth(self) -> usize {
        self.depth
    }

    /// The tiles of a result with this many rows, of `width` vec4s.
    pub fn count(self, rows: usize, width: usize) -> usize {
        rows.div_ceil(TILE_HEIGHT) * width.div_ceil(self.breadth())
    }

    pub(super) fn constants(self) -> [(&'static str, usize); 8] {
        [
            ("TILE_HEIGHT", TILE_HEIGHT),
            ("ACROSS", self.across),
            ("WIDE", self.wide),
            ("TALL", TILE_HEIGHT / (4 * self.down)),
            ("DEPTH", self.depth),
            ("DEPTH_BLOCKS", self.depth / 4),
            ("LEFT_LOADS", TILE_HEIGHT * self.depth / (4 * self.threads())),
            ("RIGHT_LOADS", (self.depth * self.breadth()).div_ceil(self.threads())),
        ]
    }
}
