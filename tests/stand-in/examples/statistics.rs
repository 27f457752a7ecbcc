//! `statistics FILE.spv…` compiles kernels on the first Vulkan device, and prints what its driver says of each:
//! lines of the file, a name and a value, with tabs between. It also writes the instructions to `FILE.listing`.

use ash::khr::pipeline_executable_properties as executables;
use ash::vk;
use std::error::Error;

/// Binding 0 has the params, and the others are storage buffers.
const BINDINGS: u32 = 9;
const LISTING_BYTES: usize = 8 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: plain use of Vulkan. Every object lives until the process ends.
    unsafe {
        let entry = ash::Entry::load()?;
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let instance =
            entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
        let device = open(&instance)?;
        let inspector = executables::Device::new(&instance, &device);
        for path in std::env::args().skip(1) {
            let executable = vk::PipelineExecutableInfoKHR::default().pipeline(compile(&device, &path)?);
            for statistic in inspector.get_pipeline_executable_statistics(&executable)? {
                if statistic.format == vk::PipelineExecutableStatisticFormatKHR::UINT64 {
                    println!("{path}\t{}\t{}", statistic.name_as_c_str()?.to_str()?, statistic.value.u64);
                }
            }
            std::fs::write(path.replace(".spv", ".listing"), listing(&inspector, &executable)?)?;
        }
    }
    Ok(())
}

/// With robust buffer access, as wgpu opens a device.
unsafe fn open(instance: &ash::Instance) -> Result<ash::Device, Box<dyn Error>> {
    let adapter = *unsafe { instance.enumerate_physical_devices() }?.first().ok_or("there is no device")?;
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let extensions = [executables::NAME.as_ptr(), ash::ext::robustness2::NAME.as_ptr()];
    let features = vk::PhysicalDeviceFeatures::default().robust_buffer_access(true);
    let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default().robust_buffer_access2(true);
    let mut inspection =
        vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
    let info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extensions)
        .enabled_features(&features)
        .push_next(&mut robustness)
        .push_next(&mut inspection);
    Ok(unsafe { instance.create_device(adapter, &info, None) }?)
}

unsafe fn compile(device: &ash::Device, path: &str) -> Result<vk::Pipeline, Box<dyn Error>> {
    let mut bindings = Vec::new();
    for number in 0..BINDINGS {
        let kind = if number == 0 { vk::DescriptorType::UNIFORM_BUFFER } else { vk::DescriptorType::STORAGE_BUFFER };
        let binding = vk::DescriptorSetLayoutBinding::default().binding(number).descriptor_type(kind);
        bindings.push(binding.descriptor_count(1).stage_flags(vk::ShaderStageFlags::COMPUTE));
    }
    let code = ash::util::read_spv(&mut std::fs::File::open(path)?)?;
    unsafe {
        let set = device
            .create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings), None)?;
        let layout =
            device.create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&[set]), None)?;
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .flags(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE)
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?)
            .name(c"main");
        let flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
            | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        let info = vk::ComputePipelineCreateInfo::default().flags(flags).stage(stage).layout(layout);
        Ok(device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).map_err(|(_, error)| error)?[0])
    }
}

/// The last of the driver's representations, which is the nearest to the chip.
unsafe fn listing(
    inspector: &executables::Device,
    executable: &vk::PipelineExecutableInfoKHR,
) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut all = unsafe { inspector.get_pipeline_executable_internal_representations(executable) }?;
    let mut text = vec![0; LISTING_BYTES];
    let mut count = all.len() as u32;
    if let Some(last) = all.last_mut() {
        last.data_size = text.len();
        last.p_data = text.as_mut_ptr().cast();
    }
    let fill = inspector.fp().get_pipeline_executable_internal_representations_khr;
    unsafe { fill(inspector.device(), executable, &mut count, all.as_mut_ptr()) }.result()?;
    Ok(text.into_iter().take_while(|&byte| byte != 0).collect())
}
