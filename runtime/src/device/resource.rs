//! Resources: the things that queued work can use, such as memory, a module, a texture or a graph.

use std::sync::Arc;

use super::{ArenaRange, Device, Marks};
use crate::driver::Object;

/// A resource's marks, and the counts that a graph replay checks. The device's lock guards it.
#[derive(Default)]
pub(super) struct Usage {
    pub marks: Marks,
    /// The number of loans through which the host or another library reads the resource.
    pub readers: u32,
    /// The number of loans through which the host or another library writes the resource.
    pub writers: u32,
    /// The number of blocking copies in progress.
    pub copies: u32,
}

/// Frees the memory or driver objects behind a [`Resource`] when it is dropped.
pub(crate) trait Owner: Send + Sync {
    /// Frees them after the work at `marks`, which covers every use. Called once.
    fn release(&mut self, device: &Device, marks: Marks);
}

/// For a resource that has nothing to free.
impl Owner for () {
    fn release(&mut self, _: &Device, _: Marks) {}
}

/// For a part of a resource, which only has to keep the whole alive.
impl Owner for Arc<Resource> {
    fn release(&mut self, _: &Device, _: Marks) {}
}

impl<A: Owner, B: Owner> Owner for (A, B) {
    fn release(&mut self, device: &Device, marks: Marks) {
        self.0.release(device, marks.clone());
        self.1.release(device, marks);
    }
}

/// Driver objects that have no stream-ordered release. The host waits for their uses, and then releases them
/// from last to first.
pub(crate) struct Objects(Vec<Object>);

impl Objects {
    /// # Safety
    ///
    /// Each object must be live and have no other owner, and all work on it must list the resource among its
    /// uses.
    pub unsafe fn new(objects: Vec<Object>) -> Objects {
        Objects(objects)
    }
}

impl Owner for Objects {
    fn release(&mut self, device: &Device, marks: Marks) {
        // SAFETY: the caller of `new` guaranteed this.
        unsafe { device.release_after(&marks, self.0.drain(..).rev()) };
    }
}

/// Something that queued work can use. The device tracks its marks and its taint, and frees it only after its
/// last use.
///
/// Creating and dropping a resource both lock the device, so neither may happen under that lock.
pub(crate) struct Resource {
    pub device: Arc<Device>,
    /// The index of this resource's taint.
    pub(super) id: u32,
    /// The index of this resource's [`Usage`]. It equals `id`, except for a part, which shares the usage of
    /// the whole.
    pub(super) whole: u32,
    /// Whether this is another library's memory, which holding the resource does not keep alive.
    pub is_borrowed: bool,
    /// For a vector of an arena, the bytes that it occupies. Other vectors occupy them at other times.
    pub arena_range: Option<Arc<ArenaRange>>,
    owner: Box<dyn Owner>,
}

impl Resource {
    /// Creates a resource that the work at `marks` may still be using.
    pub fn new(device: &Arc<Device>, marks: Marks, owner: impl Owner + 'static) -> Arc<Resource> {
        let id = device.add_resource(marks);
        Arc::new(Resource {
            device: device.clone(),
            id,
            whole: id,
            is_borrowed: false,
            arena_range: None,
            owner: Box::new(owner),
        })
    }

    /// Creates a resource for another library's memory.
    pub(super) fn borrowed(device: &Arc<Device>, marks: Marks) -> Arc<Resource> {
        let id = device.add_resource(marks);
        Arc::new(Resource {
            device: device.clone(),
            id,
            whole: id,
            is_borrowed: true,
            arena_range: None,
            owner: Box::new(()),
        })
    }

    /// Creates a resource for one vector of an arena. It is ordered as one with the whole and all other
    /// parts, but has its own taint.
    pub fn part(self: &Arc<Resource>, arena_range: Arc<ArenaRange>) -> Arc<Resource> {
        let (device, id) = (self.device.clone(), self.device.add_resource(Marks::default()));
        let (whole, is_borrowed) = (self.whole, self.is_borrowed);
        Arc::new(Resource {
            device,
            id,
            whole,
            is_borrowed,
            arena_range: Some(arena_range),
            owner: Box::new(self.clone()),
        })
    }

    pub(super) fn marks(&self) -> Marks {
        self.device.lock().usage[self.whole as usize].marks.clone()
    }

    #[inline]
    pub fn used(self: &Arc<Resource>, access: Access) -> Use<'_> {
        Use { resource: self, access }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let marks = {
            let state = &mut *self.device.lock();
            state.faults.clear(self.id);
            state.free_ids.push(self.id);
            std::mem::take(&mut state.usage[self.id as usize]).marks
        };
        self.owner.release(&self.device, marks);
    }
}

impl Device {
    /// Allocates a resource id, with `marks` as its initial marks.
    fn add_resource(&self, marks: Marks) -> u32 {
        let state = &mut *self.lock();
        let id = state.free_ids.pop().unwrap_or_else(|| {
            state.usage.push(Usage::default());
            state.faults.add_resource();
            state.usage.len() as u32 - 1
        });
        state.usage[id as usize].marks = marks;
        id
    }
}

/// How a piece of work accesses a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Reads and writes the resource.
    Modify,
    /// Writes part of the resource, without reading it.
    Write,
    /// Writes all of the resource without reading it, which clears its taint and poison.
    Overwrite,
}

/// One resource that a piece of work accesses, and how.
#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub resource: &'a Arc<Resource>,
    pub access: Access,
}

impl Use<'_> {
    /// Returns whether the work depends on the resource's contents.
    pub fn reads(&self) -> bool {
        matches!(self.access, Access::Read | Access::Modify)
    }
}
