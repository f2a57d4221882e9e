//! Pinned staging memory, placed by NUMA node.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use pitchstone_dsl::Element;

use super::Store;
use super::span::Memory;
use super::vector::{reading, writing};
use crate::device::Loan;
use crate::sealed::Sealed;
use crate::{CUDASlice, CUDAVector, Cuda, Location, Pool, Readable, Result, Writable};

/// The most unused pinned memory that each node's heap keeps. The rest of the system cannot use pinned pages.
const SPARE_BYTES: u64 = 256 << 20;

/// The NUMA node on which to put a [`HostVector`]'s pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// The node of the thread that allocates or resizes the vector.
    #[default]
    Local,
    /// The node with this number.
    Node(u32),
    /// The node nearest the device.
    NearDevice,
}

/// Pinned (page-locked) host memory, for copies that overlap with kernels.
///
/// [`as_slice`](Self::as_slice) and [`as_mut_slice`](Self::as_mut_slice) wait for those copies, and give
/// access to the elements in place. A kernel can also use the vector directly, over the bus.
pub struct HostVector<T> {
    vector: CUDAVector<T>,
    placement: Placement,
    /// The reason why no node was chosen for the vector.
    unplaced: Option<String>,
}

/// A heap of pinned memory for each NUMA node, and one (`None`) for unplaced memory. Each is created on first
/// use.
#[derive(Default)]
pub(crate) struct HostHeaps(Mutex<HashMap<Option<u32>, Arc<Store>>>);

/// The outcome of a valid [`Placement`].
enum NodeChoice {
    Node(u32),
    /// No node can be chosen, for this reason, so the vector takes ordinary pinned memory.
    Unplaced(String),
}

impl Cuda {
    /// Allocates `len` zeros in pinned host memory. If `placement` cannot be honoured, the vector is in
    /// ordinary pinned memory, and [`HostVector::fallback`] says why.
    pub fn host_vector<T: Element>(&self, len: usize, placement: Placement) -> Result<HostVector<T>> {
        let (node, unplaced) = match self.choose_node(placement)? {
            NodeChoice::Node(node) => (Some(node), None),
            NodeChoice::Unplaced(why) => (None, Some(why)),
        };
        let memory = Memory::new::<T>(&self.host_pool(node), len, |span| {
            span.memory.resource.take_over()?;
            if let Some(host) = span.host() {
                // SAFETY: the block has at least `span.bytes` bytes, and its previous owner's work has
                // finished.
                unsafe {
                    std::ptr::with_exposed_provenance_mut::<u8>(host as usize).write_bytes(0, span.bytes)
                };
            }
            Ok(())
        })?;
        Ok(HostVector { vector: CUDAVector::over(memory, len), placement, unplaced })
    }

    /// Returns the pool of pinned pages on `node`, or with `None` on any node.
    pub(super) fn host_pool(&self, node: Option<u32>) -> Pool {
        let mut heaps = self.host_heaps().0.lock().unwrap_or_else(PoisonError::into_inner);
        let make = || Arc::new(Store::host_heap(self.device_state(), node, self.topology(), SPARE_BYTES));
        Pool { cuda: self.clone(), store: heaps.entry(node).or_insert_with(make).clone() }
    }

    /// Returns the node that `placement` selects for the calling thread. Fails if it names a node that does
    /// not exist.
    fn choose_node(&self, placement: Placement) -> Result<NodeChoice> {
        if let Placement::Node(node) = placement {
            self.check_location(Location::HostNuma(node))?;
        }
        if self.topology().nodes().len() < 2 {
            return Ok(NodeChoice::Unplaced("the host has only one NUMA node, as far as can be seen".into()));
        }
        Ok(match placement {
            Placement::Node(node) => NodeChoice::Node(node),
            Placement::Local => match self.topology().current() {
                Ok(node) => NodeChoice::Node(node),
                Err(why) => NodeChoice::Unplaced(format!("this thread's node is unknown: {why}")),
            },
            Placement::NearDevice => match self.properties().numa_node {
                Some(node) => NodeChoice::Node(node),
                None => NodeChoice::Unplaced("the device reports no nearest node".into()),
            },
        })
    }
}

impl<T: Element> HostVector<T> {
    /// Returns the NUMA node of the vector's first page, according to the operating system. Returns `None` if
    /// the vector is empty, or if the system does not say.
    pub fn node(&self) -> Option<u32> {
        self.cuda().topology().locate(self.vector.memory.host? as usize).ok()
    }

    /// Returns the reason why the vector is in ordinary pinned memory and not on the requested node, or
    /// `None` if it was placed.
    pub fn fallback(&self) -> Option<&str> {
        self.unplaced.as_ref().or_else(|| self.pool().store.heap()?.refusal.get()).map(String::as_str)
    }

    /// Changes the vector's length, and fills any new part with zeros. On an error the vector is unchanged.
    ///
    /// The elements move to new memory, which is placed again: with [`Placement::Local`], on this thread's
    /// node. A graph that was recorded earlier keeps the old memory.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        let resized = self.cuda().host_vector::<T>(len, self.placement)?;
        let (from, to) = (&self.vector.memory, &resized.vector.memory);
        let loans = (Loan::new(&to.resource, true)?, Loan::new(&from.resource, false)?);
        if let (Some(source), Some(target)) = (from.host, to.host) {
            let [source, target] =
                [source, target].map(|at| std::ptr::with_exposed_provenance_mut::<u8>(at as usize));
            // SAFETY: these are two distinct blocks of at least that size, and the loans have waited for the
            // work on both.
            unsafe { target.copy_from_nonoverlapping(source, from.bytes.min(to.bytes)) };
        }
        drop(loans);
        *self = resized;
        Ok(())
    }
}

impl<T> Sealed for HostVector<T> {}

impl<T: Element> Readable for HostVector<T> {
    type Item = T;

    #[inline]
    fn view(&self) -> CUDASlice<'_, T> {
        self.vector.view()
    }
}

impl<T: Element> Writable for HostVector<T> {}

reading!(HostVector, '_, Readable::view);
writing!(HostVector);
