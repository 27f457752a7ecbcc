//! Every variant of every kernel is valid WGSL. This needs no adapter.

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module};
use wlogit::engine::gpu::{Fused, Kernel, Stage, Tile};

/// What every adapter offers.
const LEAST_WORKGROUP_BYTES: u32 = 16 << 10;
const LEAST_STORAGE_BUFFERS: usize = 8;

fn kernels() -> Vec<Kernel> {
    use Kernel::*;
    let mut kernels = vec![Gram { side: 8 }, Gram { side: 16 }, Ranks, Moves, Respond, ClassSums, Standardise];
    kernels.extend([Along, Echo, Peak]);
    kernels.extend(Stage::ALL.map(Conjugate));
    kernels.extend(Tile::ALL.map(Logits));
    for one in [false, true] {
        kernels.extend(Tile::ALL.map(|tile| ColumnSums { tile, square_third: one }));
        kernels.extend([Transpose { to_host: one }, Reduce { maximum: one }, Relate { upper: one }]);
        kernels.extend([Members { detailed: one }, MemberSums { moment: true, square: one }]);
        kernels.push(Sparse { gather: one, has_values: false, square_third: false });
        kernels.push(Sparse { gather: true, has_values: true, square_third: one });
        for other in [false, true] {
            kernels.push(Logistic { detailed: one, logits_only: other });
            kernels.push(Softmax { detailed: one, logits_only: other });
            kernels.push(Draw { detailed: one, sketch: other });
        }
    }
    kernels.push(MemberSums { moment: false, square: false });
    // Every number of vec4s in a thread, in the smallest, a middling and the largest team.
    for vectors in [1, 2, 3, 7, 12, 16, 50, 192, 500, 1_024] {
        for detailed in [false, true] {
            let plain = wlogit::engine::gpu::Fused { vectors, detailed, ..Default::default() };
            kernels.extend(fused_variants(plain).map(Kernel::Fused));
        }
    }
    kernels
}

fn fused_variants(plain: Fused) -> [Fused; 4] {
    let curved = Fused { curvature: true, ..plain };
    [plain, curved, Fused { keep_rows: true, ..curved }, Fused { keep_rows: true, logits_only: true, ..plain }]
}

struct Variant {
    kernel: Kernel,
    subgroups: bool,
    source: String,
    module: Module,
    info: ModuleInfo,
}

/// Each is parsed and validated.
fn variants() -> impl Iterator<Item = Variant> {
    let all = kernels().into_iter().flat_map(|kernel| [(kernel, false), (kernel, true)]);
    all.filter(|(kernel, subgroups)| !subgroups || kernel.source(true) != kernel.source(false)).map(
        |(kernel, subgroups)| {
            let source = kernel.source(subgroups);
            let module = naga::front::wgsl::parse_str(&source)
                .unwrap_or_else(|error| panic!("{kernel:?}: {}", error.emit_to_string(&source)));
            let capabilities = if subgroups { Capabilities::SUBGROUP } else { Capabilities::empty() };
            let info = Validator::new(ValidationFlags::all(), capabilities)
                .validate(&module)
                .unwrap_or_else(|error| panic!("{kernel:?}: {}", error.emit_to_string(&source)));
            Variant { kernel, subgroups, source, module, info }
        },
    )
}

#[test]
fn every_variant_validates_and_fits_the_least_limits() {
    for Variant { kernel, module, .. } in variants() {
        let mut bytes = 0;
        let mut buffers = 0;
        for (_, variable) in module.global_variables.iter() {
            match variable.space {
                AddressSpace::WorkGroup => bytes += module.types[variable.ty].inner.size(module.to_ctx()),
                AddressSpace::Storage { .. } => buffers += 1,
                _ => {}
            }
        }
        assert!(bytes <= LEAST_WORKGROUP_BYTES, "{kernel:?} takes {bytes} bytes of workgroup memory");
        assert!(buffers <= LEAST_STORAGE_BUFFERS, "{kernel:?} binds {buffers} buffers");
    }
}

/// Writes the WGSL, and the SPIR-V and HLSL that a card would get, into the folder that `WLOGIT_SHADERS` names.
#[test]
#[ignore = "tests/compilers/run calls it"]
fn export_every_variant() {
    use naga::back::{hlsl, spv};
    let folder = std::env::var("WLOGIT_SHADERS").unwrap();
    for Variant { kernel, subgroups, source, module, info } in variants() {
        let words = format!("{kernel:?} {}", if subgroups { "subgroups" } else { "portable" });
        let name =
            Vec::from_iter(words.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()));
        let write = |extension: &str, bytes: &[u8]| {
            std::fs::write(format!("{folder}/{}.{extension}", name.join("-")), bytes).unwrap();
        };
        write("wgsl", source.as_bytes());

        let options = spv::Options {
            lang_version: (1, 3),
            force_loop_bounding: false,
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            ..Default::default()
        };
        write("spv", bytemuck::cast_slice(&spv::write_vec(&module, &info, &options, None).unwrap()));

        let options = hlsl::Options {
            shader_model: hlsl::ShaderModel::V6_0,
            force_loop_bounding: false,
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        };
        let mut text = String::new();
        hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None).unwrap();
        write("hlsl", text.as_bytes());
    }
}
