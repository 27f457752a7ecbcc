//! Finding adapters, and opening each one's device for the whole process.

use super::{Context, Power};
use crate::{Error, Result};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use wgpu::{Backend, DeviceType, Features};

const INSTALL_A_DRIVER: &str = "Install your card's driver: on Linux, its Vulkan driver and the loader \
    (Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers, or NVIDIA's own)";
const EXPOSE_THE_DRIVER: &str = "This container was started without NVIDIA's Vulkan driver. Start it with \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics, and install libvulkan1, libegl1 and libxext6 in it. \
    Mesa would only add a software adapter";
/// Windows moves buffers to the host's memory instead of failing. Past this percentage of its budget, creation fails.
const MEMORY_BUDGET_PERCENT: u8 = 95;

/// What kind of device an adapter is, the most wanted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AdapterKind {
    /// A card with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A GPU seen through a virtual machine, or of unknown kind.
    Virtual,
    /// A program on the CPU that stands in for a GPU.
    Software,
}

/// An adapter of this machine.
pub struct Adapter {
    /// Its kind.
    pub kind: AdapterKind,
    /// Its name, driver and backend.
    pub info: wgpu::AdapterInfo,
    pub(super) adapter: wgpu::Adapter,
    power: Power,
    /// Never dropped: some drivers crash when a device is dropped at exit.
    context: Mutex<Option<&'static Context>>,
}

/// The process that first looked for adapters.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Whether this process was forked from one that had looked for adapters.
pub fn is_forked() -> bool {
    OWNER.get().is_some_and(|&owner| owner != std::process::id())
}

/// All adapters, the most wanted first. A forked child has none, since it must not touch its parent's.
pub fn adapters() -> &'static [Adapter] {
    static FOUND: LazyLock<Vec<Adapter>> = LazyLock::new(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        descriptor.memory_budget_thresholds.for_resource_creation = Some(MEMORY_BUDGET_PERCENT);
        let descriptor = descriptor.with_env();
        let backends = descriptor.backends;
        let found = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
        let mut found: Vec<_> = found.into_iter().map(Adapter::new).collect();
        // Windows lists each card twice. Vulkan is the one that always has subgroups.
        let vulkan = found.iter().filter(|adapter| adapter.info.backend == Backend::Vulkan);
        let vulkan: Vec<_> = vulkan.map(|adapter| (adapter.info.vendor, adapter.info.device)).collect();
        found.retain(|Adapter { info, .. }| {
            info.backend == Backend::Vulkan || !vulkan.contains(&(info.vendor, info.device))
        });
        found.sort_by_key(|adapter| adapter.kind);
        found
    });
    OWNER.get_or_init(std::process::id);
    if is_forked() { &[] } else { &FOUND }
}

/// The adapter with this number in [`adapters`].
pub fn adapter(number: usize) -> Result<&'static Adapter> {
    adapters().get(number).ok_or_else(|| match adapters().len() {
        0 => Error::Gpu(format!("no GPU was found. {}", hidden_card().unwrap_or(INSTALL_A_DRIVER))),
        count => Error::Gpu(format!("there is no gpu:{number}. The last is gpu:{}: see `wlogit devices`", count - 1)),
    })
}

/// What to do, if this is a container with an NVIDIA card that Vulkan cannot see. NVIDIA's runtime sets the variable.
pub fn hidden_card() -> Option<&'static str> {
    let is_served = std::env::var("NVIDIA_VISIBLE_DEVICES").is_ok_and(|cards| !["", "void", "none"].contains(&&*cards));
    let has_only_software = adapters().iter().all(|adapter| adapter.kind == AdapterKind::Software);
    (is_served && has_only_software).then_some(EXPOSE_THE_DRIVER)
}

impl Adapter {
    fn new(adapter: wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        let kind = match info.device_type {
            DeviceType::DiscreteGpu => AdapterKind::Discrete,
            DeviceType::IntegratedGpu => AdapterKind::Integrated,
            DeviceType::VirtualGpu | DeviceType::Other => AdapterKind::Virtual,
            DeviceType::Cpu => AdapterKind::Software,
        };
        let power = Power::of_adapter(kind, info.vendor, &info.name);
        Self { kind, info, adapter, power, context: Mutex::default() }
    }

    /// What it is expected to do in a second.
    pub fn power(&self) -> Power {
        self.power
    }

    /// Whether the driver offers subgroup operations.
    pub fn has_subgroups(&self) -> bool {
        self.adapter.features().contains(Features::SUBGROUP)
    }

    /// The most bytes that a kernel can see in one buffer.
    pub fn largest_buffer(&self) -> usize {
        let limits = self.adapter.limits();
        limits.max_buffer_size.min(limits.max_storage_buffer_binding_size).min(1 << 30) as usize
    }

    /// Starts the device the first time, and again if it has been lost.
    pub fn open(&'static self) -> Result<&'static Context> {
        // Some drivers crash when devices are made on several threads at once.
        static OPENING: Mutex<()> = Mutex::new(());
        let mut opened = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(context) = opened.filter(|context| !context.is_lost()) {
            return Ok(context);
        }
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        let context = Context::new(self).map_err(|error| {
            Error::Gpu(format!("{} did not start: {}", self.info.name, error.gpu_cause().unwrap_or_default()))
        })?;
        let context: &'static Context = Box::leak(Box::new(context));
        context.subgroups.get_or_init(|| self.has_subgroups() && context.passes_self_test());
        Ok(opened.insert(context))
    }
}
