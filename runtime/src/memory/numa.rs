//! Querying NUMA nodes and placing pages on them, through Linux's system calls.

use std::io;

/// The host's NUMA nodes. This is a trait so that tests can supply several nodes on a machine that has one.
pub trait Topology: Send + Sync {
    /// Returns the nodes that are online.
    fn nodes(&self) -> Vec<u32>;
    /// Returns the node of the CPU that is running this thread.
    fn current(&self) -> io::Result<u32>;
    /// Asks for a range of whole pages, not yet touched, to be allocated from `node`.
    fn bind(&self, address: usize, bytes: usize, node: u32) -> io::Result<()>;
    /// Returns the node that holds the page at `address`.
    fn locate(&self, address: usize) -> io::Result<u32>;
}

/// The machine's real topology.
pub struct System;

/// The [`Topology`] that a `Cuda` uses. It is always [`System`], unless a test has supplied a mock.
#[derive(Clone, Default)]
pub(crate) struct HostTopology {
    #[cfg(feature = "test-hooks")]
    mock: Option<std::sync::Arc<dyn Topology>>,
}

#[cfg(feature = "test-hooks")]
impl HostTopology {
    pub fn mock(topology: std::sync::Arc<dyn Topology>) -> HostTopology {
        HostTopology { mock: Some(topology) }
    }
}

impl std::ops::Deref for HostTopology {
    type Target = dyn Topology;

    fn deref(&self) -> &Self::Target {
        #[cfg(feature = "test-hooks")]
        if let Some(mock) = &self.mock {
            return &**mock;
        }
        &System
    }
}

/// Parses a node list such as `0-1,4`.
fn parse_nodes(list: &str) -> Option<Vec<u32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let ranges: Option<Vec<_>> = list.trim().split(',').map(range).collect();
    Some(ranges?.into_iter().flatten().collect())
}

impl Topology for System {
    fn nodes(&self) -> Vec<u32> {
        let online = std::fs::read_to_string("/sys/devices/system/node/online");
        online.ok().and_then(|list| parse_nodes(&list)).unwrap_or_else(|| vec![0])
    }

    fn current(&self) -> io::Result<u32> {
        calls::getcpu()
    }

    fn bind(&self, address: usize, bytes: usize, node: u32) -> io::Result<()> {
        calls::mbind(address, bytes, node)
    }

    fn locate(&self, address: usize) -> io::Result<u32> {
        calls::move_pages(address)
    }
}

#[cfg(target_os = "linux")]
mod calls {
    use std::io;
    use std::ptr::null;

    use libc::{c_int, c_long, c_ulong};

    fn check(result: c_long) -> io::Result<()> {
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    pub fn getcpu() -> io::Result<u32> {
        let (mut cpu, mut node) = (0u32, 0u32);
        // SAFETY: it writes two integers, and ignores the third pointer.
        check(unsafe { libc::syscall(libc::SYS_getcpu, &raw mut cpu, &raw mut node, null::<u8>()) })?;
        Ok(node)
    }

    pub fn mbind(address: usize, bytes: usize, node: u32) -> io::Result<()> {
        // When the node is full, a strict binding would have the process killed.
        const MPOL_PREFERRED: c_ulong = 1;
        let mut mask: Vec<c_ulong> = vec![0; (node / c_ulong::BITS) as usize + 1];
        mask[(node / c_ulong::BITS) as usize] = 1 << (node % c_ulong::BITS);
        // Linux reads one bit fewer than the `maxnode` argument says.
        let bits = mask.len() as c_ulong * c_ulong::from(c_ulong::BITS) + 1;
        // SAFETY: it reads the mask, and changes only where pages will come from, never what they hold.
        check(unsafe {
            libc::syscall(libc::SYS_mbind, address, bytes, MPOL_PREFERRED, mask.as_ptr(), bits, 0usize)
        })
    }

    pub fn move_pages(address: usize) -> io::Result<u32> {
        let mut status: c_int = 0;
        // SAFETY: it reads one address and writes one status. With no target nodes it moves nothing.
        check(unsafe {
            libc::syscall(
                libc::SYS_move_pages,
                0usize,
                1usize,
                &raw const address,
                null::<c_int>(),
                &raw mut status,
                0usize,
            )
        })?;
        u32::try_from(status).map_err(|_| io::Error::from_raw_os_error(-status))
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::io;

    fn unsupported<T>() -> io::Result<T> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "NUMA placement needs Linux"))
    }

    pub fn getcpu() -> io::Result<u32> {
        unsupported()
    }

    pub fn mbind(_: usize, _: usize, _: u32) -> io::Result<()> {
        unsupported()
    }

    pub fn move_pages(_: usize) -> io::Result<u32> {
        unsupported()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn node_lists_have_ranges_and_gaps() {
        assert_eq!(parse_nodes("0\n"), Some(vec![0]));
        assert_eq!(parse_nodes("0-2,8,250-251\n"), Some(vec![0, 1, 2, 8, 250, 251]));
        assert_eq!(parse_nodes(""), None);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_system_calls_place_a_page() {
        let node = System.current().unwrap();
        assert!(System.nodes().contains(&node));

        let mut pages = memmap2::MmapMut::map_anon(1 << 16).unwrap();
        let address = pages.as_ptr().addr();
        match System.bind(address, pages.len(), node) {
            Ok(()) => {}
            // A container's seccomp filter, or a Linux built without NUMA.
            Err(error) => return assert!(matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS))),
        }
        let policies = std::fs::read_to_string("/proc/self/numa_maps").unwrap();
        assert!(policies.contains(&format!("{address:x} prefer:{node}")), "{policies}");
        assert_eq!(System.bind(address, pages.len(), 1000).unwrap_err().raw_os_error(), Some(libc::EINVAL));

        pages[0] = 1;
        // valgrind and containers may refuse this call alone.
        match System.locate(address) {
            Ok(found) => assert_eq!(found, node),
            Err(error) => assert!(matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS))),
        }
    }
}
