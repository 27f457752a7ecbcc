//! The loader's protocol: the layer finds the next link of the chain, and puts its own functions in front.

use crate::card;
use ash::vk;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::transmute;
use std::sync::Mutex;

type Function = unsafe extern "system" fn();

/// The next link's functions by name. There is one driver, so they serve every instance and device.
static NEXT: Mutex<BTreeMap<CString, Function>> = Mutex::new(BTreeMap::new());

/// `VkLayerInstanceCreateInfo` or `VkLayerDeviceCreateInfo`. With the function 0, it has the links that remain.
#[repr(C)]
struct ChainInfo {
    kind: vk::StructureType,
    next: *mut ChainInfo,
    function: u32,
    link: *const Link,
}

#[repr(C)]
struct Link {
    next: *const Link,
    instance_function: vk::PFN_vkGetInstanceProcAddr,
    /// Only in a device's chain.
    device_function: Option<Function>,
}

/// # Safety
/// `T` must be the type of the function with this name.
pub unsafe fn next<T>(name: &CStr) -> T {
    unsafe { std::mem::transmute_copy(&NEXT.lock().unwrap()[name]) }
}

fn remember(name: &CStr, function: Function) {
    NEXT.lock().unwrap().insert(name.into(), function);
}

/// Takes this layer's link off the chain.
unsafe fn take_link<'a>(first: *const c_void, kind: vk::StructureType) -> &'a Link {
    let mut info = first as *mut ChainInfo;
    unsafe {
        while (*info).kind != kind || (*info).function != 0 {
            info = (*info).next;
        }
        let link = &*(*info).link;
        (*info).link = link.next;
        link
    }
}

unsafe extern "system" fn create_instance(
    info: *const vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    instance: *mut vk::Instance,
) -> vk::Result {
    unsafe {
        let find = take_link((*info).p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO).instance_function;
        remember(c"vkGetInstanceProcAddr", transmute::<vk::PFN_vkGetInstanceProcAddr, Function>(find));
        remember(c"vkCreateInstance", find(vk::Instance::null(), c"vkCreateInstance".as_ptr()).unwrap());
        next::<vk::PFN_vkCreateInstance>(c"vkCreateInstance")(info, allocator, instance)
    }
}

unsafe extern "system" fn create_device(
    adapter: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: *mut vk::Device,
) -> vk::Result {
    unsafe {
        let link = take_link((*info).p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        remember(c"vkGetDeviceProcAddr", link.device_function.unwrap());
        next::<vk::PFN_vkCreateDevice>(c"vkCreateDevice")(adapter, info, allocator, device)
    }
}

/// This layer's own function of a name, in front of the one that the next link gave, or else that one.
unsafe fn in_front(name: &CStr, found: Option<Function>) -> Option<Function> {
    // An extension that has joined the core has the same function under both names.
    let name = CString::new(name.to_str().ok()?.trim_end_matches("KHR")).ok()?;
    let own = match name.to_bytes() {
        b"vkCreateDevice" => create_device as *const (),
        other => match card::function(other) {
            Some(own) => own,
            None => return found,
        },
    };
    remember(&name, found?);
    Some(unsafe { transmute::<*const (), Function>(own) })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn instance_function(instance: vk::Instance, name: *const c_char) -> Option<Function> {
    unsafe {
        let own = match CStr::from_ptr(name).to_bytes() {
            b"vkCreateInstance" => create_instance as *const (),
            b"vkGetInstanceProcAddr" => instance_function as *const (),
            _ => {
                let find = next::<vk::PFN_vkGetInstanceProcAddr>(c"vkGetInstanceProcAddr");
                return in_front(CStr::from_ptr(name), find(instance, name));
            }
        };
        Some(transmute::<*const (), Function>(own))
    }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn device_function(device: vk::Device, name: *const c_char) -> Option<Function> {
    unsafe {
        if CStr::from_ptr(name) == c"vkGetDeviceProcAddr" {
            return Some(transmute::<*const (), Function>(device_function as *const ()));
        }
        in_front(CStr::from_ptr(name), next::<vk::PFN_vkGetDeviceProcAddr>(c"vkGetDeviceProcAddr")(device, name))
    }
}
