//! Describes a kernel's parameter types and layouts as text, to tell a user why a bundle lacks the kernel.

use std::collections::BTreeMap;

use pitchstone_codegen::ir::{Field, Kernel, Layout, Param, Role, Space};

/// Describes an element: as its type if it is one scalar, and otherwise as runs of scalars with their
/// offsets, such as `{u8 at 0, 3 f32 at 4}`.
fn scalars(fields: &[Field], size: Option<u32>) -> String {
    let name = |field: &Field| format!("{:?}", field.ty).to_lowercase();
    if let [only] = fields
        && size.is_none_or(|size| size == only.ty.size())
    {
        return name(only);
    }
    let runs = fields.chunk_by(|a, b| a.ty == b.ty && a.offset + a.ty.size() == b.offset).map(|run| {
        let count = if run.len() > 1 { format!("{} ", run.len()) } else { String::new() };
        format!("{count}{} at {}", name(&run[0]), run[0].offset)
    });
    let size = size.map(|size| format!("{size} bytes"));
    format!("{{{}}}", runs.chain(size).collect::<Vec<_>>().join(", "))
}

/// Returns the kernel's signature, such as `fn(f32, Pull<f32>) -> Push<f32>`.
pub fn describe(kernel: &Kernel) -> String {
    let mut values = BTreeMap::<usize, Vec<Field>>::new();
    for param in &kernel.params {
        if let Param::Field { temp, arg, offset } = *param {
            values.entry(arg).or_default().push(Field { offset, ty: temp.ty });
        }
    }
    let mut arguments: BTreeMap<_, _> =
        values.iter().map(|(&arg, fields)| (arg, scalars(fields, None))).collect();
    let mut outputs = BTreeMap::new();
    for buffer in &kernel.buffers {
        let (list, position, array) = match buffer.space {
            Space::Global(Role::Input(arg)) => (&mut arguments, arg, "Pull"),
            Space::Global(Role::Mutable(arg)) => (&mut arguments, arg, "Mutable"),
            Space::Global(Role::Output { index, .. }) => (&mut outputs, index, "Push"),
            _ => continue,
        };
        let Layout { size, fields } = &buffer.layout;
        list.insert(position, format!("{array}<{}>", scalars(fields, Some(*size))));
    }
    let [arguments, outputs] = [arguments, outputs].map(|list| list.into_values().collect::<Vec<_>>());
    let result = if let [only] = &outputs[..] { only.clone() } else { format!("({})", outputs.join(", ")) };
    format!("fn({}) -> {result}", arguments.join(", "))
}
