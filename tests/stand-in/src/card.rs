//! What the card that is posed as does differently.

use crate::chain::next;
use ash::vk;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

static DISPATCHES: AtomicU64 = AtomicU64::new(0);
static SUBMISSIONS: AtomicU64 = AtomicU64::new(0);
static ALLOCATIONS: Mutex<BTreeMap<vk::DeviceMemory, u64>> = Mutex::new(BTreeMap::new());

/// The function that takes the place of the driver's.
pub fn function(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"vkGetPhysicalDeviceProperties" => properties as _,
        b"vkGetPhysicalDeviceProperties2" => properties2 as _,
        b"vkAllocateMemory" => allocate as _,
        b"vkFreeMemory" => free as _,
        b"vkCmdDispatch" => dispatch as _,
        b"vkQueueSubmit" => submit as _,
        b"vkWaitSemaphores" => wait as _,
        _ => return None,
    })
}

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(format!("STAND_IN_{name}")).ok()?.parse().expect("a number"))
}

fn log(event: &str, size: u64) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    static LOG: LazyLock<Option<File>> =
        LazyLock::new(|| Some(File::create(std::env::var_os("STAND_IN_LOG")?).unwrap()));
    if let Some(mut file) = LOG.as_ref() {
        file.write_all(format!("{:.3} {event} {size}\n", 1e3 * START.elapsed().as_secs_f64()).as_bytes()).unwrap();
    }
}

fn pose(properties: &mut vk::PhysicalDeviceProperties) {
    properties.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
    if let Ok(name) = std::env::var("STAND_IN_INTEGRATED") {
        properties.device_type = vk::PhysicalDeviceType::INTEGRATED_GPU;
        *properties = properties.device_name(&CString::new(name).unwrap()).unwrap();
    }
    if let Some(mebibytes) = setting("BINDING_MIB") {
        properties.limits.max_storage_buffer_range = (mebibytes << 20) as u32;
    }
}

unsafe extern "system" fn properties(adapter: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties) {
    unsafe {
        next::<vk::PFN_vkGetPhysicalDeviceProperties>(c"vkGetPhysicalDeviceProperties")(adapter, out);
        pose(&mut *out);
    }
}

unsafe extern "system" fn properties2(adapter: vk::PhysicalDevice, out: *mut vk::PhysicalDeviceProperties2) {
    unsafe {
        next::<vk::PFN_vkGetPhysicalDeviceProperties2>(c"vkGetPhysicalDeviceProperties2")(adapter, out);
        pose(&mut (*out).properties);
    }
}

unsafe extern "system" fn allocate(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    let mut allocations = ALLOCATIONS.lock().unwrap();
    let bytes = unsafe { (*info).allocation_size };
    if setting("MEMORY_MIB").is_some_and(|most| allocations.values().sum::<u64>() + bytes > most << 20) {
        log("refusal", bytes);
        return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
    }
    let outcome = unsafe { next::<vk::PFN_vkAllocateMemory>(c"vkAllocateMemory")(device, info, allocator, memory) };
    if outcome == vk::Result::SUCCESS {
        allocations.insert(unsafe { *memory }, bytes);
    }
    outcome
}

unsafe extern "system" fn free(
    device: vk::Device,
    memory: vk::DeviceMemory,
    allocator: *const vk::AllocationCallbacks,
) {
    ALLOCATIONS.lock().unwrap().remove(&memory);
    unsafe { next::<vk::PFN_vkFreeMemory>(c"vkFreeMemory")(device, memory, allocator) }
}

unsafe extern "system" fn dispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    let number = DISPATCHES.fetch_add(1, Relaxed) + 1;
    log("dispatch", u64::from(x) * u64::from(y) * u64::from(z));
    if setting("DROP_DISPATCH") != Some(number) && setting("DROP_FROM").is_none_or(|first| number < first) {
        unsafe { next::<vk::PFN_vkCmdDispatch>(c"vkCmdDispatch")(commands, x, y, z) }
    }
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    all: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    let number = Some(SUBMISSIONS.fetch_add(1, Relaxed) + 1);
    log("submission", 1);
    if setting("LOSE_AT") == number {
        return vk::Result::ERROR_DEVICE_LOST;
    }
    let mut batches = unsafe { std::slice::from_raw_parts(all, count as usize) }.to_vec();
    if setting("DROP_SUBMISSION") == number {
        // Its semaphores are still signalled.
        for batch in &mut batches {
            batch.command_buffer_count = 0;
        }
    }
    unsafe { next::<vk::PFN_vkQueueSubmit>(c"vkQueueSubmit")(queue, count, batches.as_ptr(), fence) }
}

unsafe extern "system" fn wait(device: vk::Device, info: *const vk::SemaphoreWaitInfo, timeout: u64) -> vk::Result {
    log("wait", 1);
    let outcome = unsafe { next::<vk::PFN_vkWaitSemaphores>(c"vkWaitSemaphores")(device, info, timeout) };
    log("resumption", 1);
    outcome
}
