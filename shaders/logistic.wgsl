// Two classes: from a row's logit, which is float `params.first` of its scores, to two vec4s among those scores.
//   at `params.terms`: (r, h, h, 0)
//   at `params.notes`: (loss, held-out loss, z, 0). With LOGITS_ONLY, (|z|, 0, 0, 0)

// Read through shared/facts.wgsl.
@group(0) @binding(2) var<storage, read> facts: array<f32>;
@group(0) @binding(3) var<storage, read_write> scores: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let row = group * THREADS + thread;
    if row >= params.rows {
        return;
    }
    let start = row * params.stride;
    let facts = facts_of(row);
    let logit = scores[start + params.first / 4u][params.first % 4u];
    if LOGITS_ONLY {
        scores[start + params.notes] = vec4(select(0.0, abs(logit), facts.y > 0.0), 0.0, 0.0, 0.0);
        return;
    }
    let z = logit + facts.z;
    let terms = logistic(z, facts.x);
    scores[start + params.terms] = vec4(facts.y * terms.yzz, 0.0);
    scores[start + params.notes] = vec4(facts.y * terms.x, facts.w * terms.x, z, 0.0);
}
