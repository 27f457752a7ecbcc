// A row that was drawn for a Gram matrix.
struct Pick {
    row: u32,
    weight: f32,
}
