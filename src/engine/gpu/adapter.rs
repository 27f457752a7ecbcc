//! Finding adapters, and opening each at most once in a process.

use super::Context;
use crate::{Error, Result};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use wgpu::{Backend, DeviceType, Features};

const NO_ADAPTER: &str = "no GPU was found. Install your card's driver: on Linux, its Vulkan driver and the loader \
    (Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers, or NVIDIA's own)";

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
    /// Never dropped: some drivers crash when a device is dropped at exit.
    context: OnceLock<Result<Context, String>>,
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
        0 => Error::Gpu(NO_ADAPTER.into()),
        count => Error::Gpu(format!("there is no gpu:{number}. The last is gpu:{}: see `wlogit devices`", count - 1)),
    })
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
        Self { kind, info, adapter, context: OnceLock::new() }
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

    /// Starts the device, the first time only.
    pub fn open(&'static self) -> Result<&'static Context> {
        // Some drivers crash when devices are made on several threads at once.
        static OPENING: Mutex<()> = Mutex::new(());
        let context = self.context.get_or_init(|| {
            let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
            Context::new(self)
                .map_err(|error| format!("{} did not start: {}", self.info.name, error.gpu_cause().unwrap_or_default()))
        });
        context.as_ref().map_err(|message| Error::Gpu(message.clone()))
    }
}
