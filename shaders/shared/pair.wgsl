// A class of a drawn row, as src/engine/sketch.rs defines it. A row's pairs lie side by side, its top class first.
// A row that is drawn for a Gram matrix has one, with the class 0.
struct Pair {
    row: u32,
    class_number: u32,
    weight: f32,
    // In a row's first pair, the number of its pairs. Zero in the others.
    count: u32,
}
