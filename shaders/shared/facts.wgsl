// A row's [label, weight, offset, weight if it is held out]. A held-out row has zero in the second place.
// `facts` has the label of each row or, with DETAILED, its label, weight, offset and fold.
fn facts_of(row: u32) -> vec4<f32> {
    if !DETAILED {
        return vec4(facts[row], 1.0, 0.0, 0.0);
    }
    let stored = vec4(facts[4u * row], facts[4u * row + 1u], facts[4u * row + 2u], 0.0);
    return select(stored, stored.xwzy, u32(facts[4u * row + 3u]) == params.held_out);
}
