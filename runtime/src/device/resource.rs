//! Anything that queued work can use: memory, a module, a texture or a graph.

use std::sync::Arc;

use super::{ArenaRange, Device, Marks};
use crate::driver::Object;

/// What the device's lock guards for each resource, beside its taint.
#[derive(Default)]
pub(super) struct Usage {
    pub marks: Marks,
    /// Guards through which the host reads it.
    pub readers: u32,
    /// Guards through which the host writes it.
    pub writers: u32,
    /// Blocking copies under way.
    pub copies: u32,
}

/// Gives back what a resource stood for.
pub(crate) trait Owner: Send + Sync {
    /// Called once, with the marks of every use.
    fn release(&mut self, device: &Device, marks: Marks);
}

/// The owner of nothing.
impl Owner for () {
    fn release(&mut self, _: &Device, _: Marks) {}
}

/// A part keeps its whole alive.
impl Owner for Arc<Resource> {
    fn release(&mut self, _: &Device, _: Marks) {}
}

impl<A: Owner, B: Owner> Owner for (A, B) {
    fn release(&mut self, device: &Device, marks: Marks) {
        self.0.release(device, marks.clone());
        self.1.release(device, marks);
    }
}

/// Driver objects whose release is not ordered in a stream. They go last to first, after a wait for their uses.
pub(crate) struct Objects(Vec<Object>);

impl Objects {
    /// # Safety
    ///
    /// Each object must be live and have no other owner, and all work on it must name the resource.
    pub unsafe fn new(objects: Vec<Object>) -> Objects {
        Objects(objects)
    }
}

impl Owner for Objects {
    fn release(&mut self, device: &Device, marks: Marks) {
        // SAFETY: the promise made to `new`.
        unsafe { device.release_after(&marks, self.0.drain(..).rev()) };
    }
}

/// It locks its device when it is made and dropped, so neither may happen under that lock.
pub(crate) struct Resource {
    pub device: Arc<Device>,
    /// Under which its taint is kept.
    pub(super) id: u32,
    /// Under which its usage is kept: its own id, or that of the whole of which it is a part.
    pub(super) whole: u32,
    /// Whether it is another library's memory, which holding the resource does not keep alive.
    pub is_borrowed: bool,
    /// Set if it is a part, whose memory other parts have at other times.
    pub arena_range: Option<Arc<ArenaRange>>,
    owner: Box<dyn Owner>,
}

impl Resource {
    /// A resource on which the work at `marks` may still be going on.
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

    /// A part, which is ordered with the whole and all its other parts, but has a taint of its own.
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

/// What a piece of work does to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Reads and writes it.
    Modify,
    /// Writes part of it.
    Write,
    /// Writes all of it, which ends its poison.
    Overwrite,
}

#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub resource: &'a Arc<Resource>,
    pub access: Access,
}

impl Use<'_> {
    /// Whether the work depends on the resource's contents.
    pub fn reads(&self) -> bool {
        matches!(self.access, Access::Read | Access::Modify)
    }
}
