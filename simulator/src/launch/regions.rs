//! The arrays of a launch, described so that the sanitizer can check them and name them in its reports.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pitchstone_codegen::ir;

/// How a kernel uses a [`Region`], which decides what the sanitizer checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionRole {
    /// Gets no extra checks. The region only supplies a name for reports.
    Named,
    /// Is only read. It cannot have a race, so the sanitizer does not record its reads.
    Input,
    /// Must not receive uninitialised data.
    Output,
    /// Must not receive uninitialised data, and every element must be written exactly once.
    Scatter,
}

/// An array in global memory, described for the sanitizer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The array's name in reports.
    pub name: String,
    /// The address of the first byte.
    pub address: u64,
    /// The number of elements.
    pub len: u64,
    /// The layout of one element.
    pub layout: ir::Layout,
    /// How the kernel uses the array.
    pub role: RegionRole,
}

impl Region {
    pub(crate) fn bytes(&self) -> u64 {
        self.len.saturating_mul(self.layout.size.into())
    }

    /// Returns whether `address` lies in the array.
    #[inline]
    pub(crate) fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes()
    }
}

/// The names and offsets of a kernel's arrays in shared memory. The PTX made from the kernel has only
/// offsets.
#[derive(Clone, Debug, Default)]
pub struct SharedArrays(Arc<[SharedArray]>);

#[derive(Debug)]
struct SharedArray {
    name: String,
    bytes: Range<u64>,
    /// The size of an element in bytes.
    element: u32,
    /// The lines of source that access the array.
    lines: Vec<u32>,
}

impl SharedArrays {
    /// Collects the shared arrays of a thread-level kernel.
    pub fn of(kernel: &ir::Kernel) -> SharedArrays {
        let mut arrays = BTreeMap::new();
        ir::walk(&kernel.all_versions(), &mut |stmt| {
            let Some((place, _)) = stmt.op.places().next() else { return };
            let buffer = kernel.buffer(place.buffer);
            let ir::Space::Shared { offset, len } = buffer.space else { return };
            let (start, element) = (u64::from(offset), buffer.layout.size);
            let bytes = start..start + u64::from(len) * u64::from(element);
            let new = || SharedArray { name: buffer_name(buffer), bytes, element, lines: Vec::new() };
            arrays.entry(place.buffer).or_insert_with(new).lines.push(stmt.at.line());
        });
        SharedArrays(arrays.into_values().collect())
    }

    /// Returns the array's name and the element's index for a shared address accessed from `line`.
    ///
    /// Arrays with disjoint live ranges can share an address, and then the line decides. Returns `None` if
    /// the answer is still ambiguous.
    pub(crate) fn element(&self, address: u64, line: Option<u32>) -> Option<(&str, u64)> {
        let mut here: Vec<_> = self.0.iter().filter(|array| array.bytes.contains(&address)).collect();
        if here.len() > 1 {
            here.retain(|array| line.is_some_and(|line| array.lines.contains(&line)));
        }
        let mut found = here
            .into_iter()
            .map(|array| (&*array.name, (address - array.bytes.start) / u64::from(array.element)));
        found.next().filter(|first| found.all(|other| other == *first))
    }
}

/// Returns a buffer's name in reports.
pub(crate) fn buffer_name(buffer: &ir::Buffer) -> String {
    match (buffer.name, &buffer.space) {
        (_, ir::Space::Global(ir::Role::Output { index: 0, .. })) => "the output".into(),
        (_, ir::Space::Global(ir::Role::Output { index, .. })) => format!("output {index}"),
        (Some(name), _) => format!("`{name}`"),
        (None, ir::Space::Global(_)) => "an array in global memory".into(),
        (None, ir::Space::Local { .. }) => "a thread's own array".into(),
        (None, _) => "an array in shared memory".into(),
    }
}
