//! Querying the driver for a device's properties and capabilities.

use std::ffi::CStr;

use super::{Api, call};
use crate::Result;
use crate::properties::{Capabilities, Properties, SharedMemConfig};

/// The values of `CUdevice_attribute` that we query. They are listed here because cudarc's older bindings
/// lack some.
#[derive(Clone, Copy)]
enum Attribute {
    MaxThreadsPerBlock = 1,
    MaxGridX = 5,
    WarpSize = 10,
    RegistersPerBlock = 12,
    Multiprocessors = 16,
    Integrated = 18,
    Texture2dWidth = 22,
    Texture2dHeight = 23,
    L2CacheSize = 38,
    MaxThreadsPerMultiprocessor = 39,
    Major = 75,
    Minor = 76,
    SharedPerMultiprocessor = 81,
    ManagedMemory = 83,
    ConcurrentManagedAccess = 89,
    SharedPerBlockOptIn = 97,
    Pools = 115,
    HostNumaId = 134,
    HostNumaPools = 142,
    HostPools = 144,
}

impl Api {
    fn attribute(&self, device: i32, attribute: Attribute) -> Result<i32> {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, self.required => cuDeviceGetAttribute(&mut value, attribute as u32, device))? };
        Ok(value)
    }

    /// Returns the NUMA node nearest to `device`, if the driver reports one.
    pub fn nearest_node(&self, device: i32) -> Result<Option<u32>> {
        let node = if self.version >= (12, 2) { self.attribute(device, Attribute::HostNumaId)? } else { -1 };
        Ok(node.try_into().ok())
    }

    pub fn properties(&self, ordinal: u32) -> Result<Properties> {
        let device = self.device(ordinal)?;
        let get = |attribute| self.attribute(device, attribute).map(|value| value as u32);
        let (mut name, mut memory) = ([0u8; 256], 0);
        // SAFETY: the first writes at most 255 bytes, and the second one size.
        unsafe {
            call!(self, self.required => cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            call!(self, self.required => cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        Ok(Properties {
            ordinal,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            compute_capability: (get(Attribute::Major)?, get(Attribute::Minor)?),
            driver_version: self.version,
            total_memory: memory as u64,
            multiprocessors: get(Attribute::Multiprocessors)?,
            warp_size: get(Attribute::WarpSize)?,
            max_threads_per_block: get(Attribute::MaxThreadsPerBlock)?,
            max_threads_per_multiprocessor: get(Attribute::MaxThreadsPerMultiprocessor)?,
            max_blocks: get(Attribute::MaxGridX)?,
            registers_per_block: get(Attribute::RegistersPerBlock)?,
            l2_cache_size: get(Attribute::L2CacheSize)?,
            max_texture: (get(Attribute::Texture2dWidth)?, get(Attribute::Texture2dHeight)?),
            numa_node: self.nearest_node(device)?,
            is_integrated: get(Attribute::Integrated)? != 0,
            shared: SharedMemConfig::new(
                get(Attribute::SharedPerBlockOptIn)?,
                get(Attribute::SharedPerMultiprocessor)?,
            ),
        })
    }

    pub fn capabilities(&self, device: i32) -> Result<Capabilities> {
        let has = |device, attribute| self.attribute(device, attribute).map(|value| value != 0);
        let pools = self.pools.is_some() && has(device, Attribute::Pools)?;
        let managed_memory = has(device, Attribute::ManagedMemory)?;
        let concurrent = managed_memory && has(device, Attribute::ConcurrentManagedAccess)?;
        // A managed pool needs concurrent access from every device in the system.
        let mut managed_pools = pools && concurrent && self.version >= (13, 0);
        for other in 0..self.device_count {
            managed_pools = managed_pools && has(self.device(other)?, Attribute::ConcurrentManagedAccess)?;
        }
        // NUMA pools work from CUDA 12.6, but querying the attribute is an error before 12.9.
        let host_numa_pools = pools
            && self.version >= (12, 6)
            && (self.version < (12, 9) || has(device, Attribute::HostNumaPools)?);
        Ok(Capabilities {
            pools,
            managed_pools,
            host_pools: pools && self.version >= (13, 0) && has(device, Attribute::HostPools)?,
            host_numa_pools,
            managed_memory,
            concurrent_managed_access: concurrent,
            location_advice: concurrent && (self.location_advice.is_some() || self.device_advice.is_some()),
            numa_advice: concurrent && self.location_advice.is_some(),
            graphs: self.graphs.is_some(),
            textures: self.textures.is_some(),
        })
    }
}
