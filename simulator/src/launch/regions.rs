//! The arrays of a launch, described so that the sanitizer can check them and name them in its reports.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pitchstone_codegen::ir;

/// What a kernel is to do with a [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionRole {
    /// Nothing more is checked. The region only lends its name to reports.
    Named,
    /// It is only read, so it can have no race, and its reads need no record.
    Input,
    /// Never-written data must not be stored in it.
    Output,
    /// As `Output`, and every element must be written exactly once.
    Scatter,
}

/// An array in global memory, described for the sanitizer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// What reports call it.
    pub name: String,
    /// Its first byte.
    pub address: u64,
    /// In elements.
    pub len: u64,
    /// Its element.
    pub layout: ir::Layout,
    /// What is checked.
    pub role: RegionRole,
}

impl Region {
    pub(crate) fn bytes(&self) -> u64 {
        self.len.saturating_mul(self.layout.size.into())
    }

    #[inline]
    pub(crate) fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes()
    }
}

/// Where a kernel's arrays lie in shared memory, which the PTX that was made from it does not say.
#[derive(Clone, Debug, Default)]
pub struct SharedArrays(Arc<[SharedArray]>);

#[derive(Debug)]
struct SharedArray {
    name: String,
    bytes: Range<u64>,
    element: u32,
    /// The lines that access it.
    lines: Vec<u32>,
}

impl SharedArrays {
    /// Those of a thread-level kernel.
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

    /// The name of the array and the index of the element that a line reaches at this address, unless arrays
    /// that take turns there leave it in doubt.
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

/// What reports call a buffer.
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
