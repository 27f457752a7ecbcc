//! Every variant of every kernel is valid WGSL. This needs no adapter.

use naga::valid::{Capabilities, ValidationFlags, Validator};
use wlogit::engine::gpu::{Fused, Kernel, Softmax};

fn variants() -> Vec<Kernel> {
    let mut kernels =
        vec![Kernel::WideLogits, Kernel::Echo, Kernel::Pick, Kernel::Gram { side: 8 }, Kernel::Gram { side: 16 }];
    for flag in [false, true] {
        kernels.push(Kernel::WideGradient { curvature: flag });
        for (lanes, gather, has_values) in
            [2, 8, 32].into_iter().flat_map(|lanes| [(lanes, false, false), (lanes, true, false), (lanes, true, true)])
        {
            kernels.push(Kernel::Sparse { lanes, gather, has_values, square_third: flag });
        }
        kernels.extend([1, 8].map(|lanes| Kernel::Reduce { lanes, maximum: flag }));
    }
    for (vectors, flags) in
        [0, 1, 2, 3, 7, 12, 50, 500, 1_024].into_iter().flat_map(|vectors| (0..32).map(move |flags| (vectors, flags)))
    {
        let [curvature, detailed, more_logits, keep_rows, logits_only] = [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
        kernels.push(Kernel::Fused(Fused { vectors, curvature, detailed, more_logits, keep_rows, logits_only }));
    }
    for (classes, flags) in
        [3, 4, 10, 120, 121, 2_000].into_iter().flat_map(|classes| (0..16).map(move |flags| (classes, flags)))
    {
        let [curvature, detailed, more_logits, logits_only] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
        kernels.push(Kernel::Softmax(Softmax { classes, curvature, detailed, more_logits, logits_only }));
    }
    kernels
}

#[test]
fn every_variant_validates_and_fits_the_least_workgroup_memory() {
    for (kernel, subgroups) in variants().into_iter().flat_map(|kernel| [(kernel, false), (kernel, true)]) {
        let source = kernel.source(subgroups);
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let capabilities = if subgroups { Capabilities::SUBGROUP } else { Capabilities::empty() };
        if let Err(error) = Validator::new(ValidationFlags::all(), capabilities).validate(&module) {
            panic!("{kernel:?}: {}", error.emit_to_string(&source));
        }
        let shared =
            module.global_variables.iter().filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
        let bytes: u32 = shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).sum();
        assert!(bytes <= 32 << 10, "{kernel:?} takes {bytes} bytes of workgroup memory");
    }
}
