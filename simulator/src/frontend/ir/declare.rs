//! Lays out a kernel's parameters, buffers and variables, before its statements are translated.

use std::collections::HashMap;

use pitchstone_codegen::ir::{self, Value};

use super::{LoadedBuffer, Loader, Refusal, require};
use crate::device;
use crate::launch::buffer_name;
use crate::program::{Buffer, Preset, Reg, Space};

impl Loader<'_> {
    /// Lays out parameters, buffers and variables.
    pub(super) fn declare(&mut self, body: &ir::Block) -> Refusal {
        let kernel = self.kernel;
        require((1..=device::MAX_THREADS_PER_BLOCK).contains(&kernel.threads), || {
            format!("a block cannot have {} threads", kernel.threads)
        })?;
        self.code.program.max_threads = kernel.threads;
        self.code.program.required_threads = Some([kernel.threads, 1, 1]);
        let mut pointers = HashMap::new();
        for &param in &kernel.params {
            let placed = self.code.param(param.size(), param.size()).ok_or("its parameters are too large")?;
            let base = Preset::Param { offset: placed.offset, size: placed.size };
            match param {
                ir::Param::Field { temp, .. } | ir::Param::Len { temp, .. } | ir::Param::Planned(temp) => {
                    let reg = self.code.preset(base);
                    self.temps.insert(temp.id, reg);
                }
                ir::Param::Pointer(id) => drop(pointers.insert(id, base)),
                ir::Param::Fault => {
                    let (name, bytes) = ("the fault record".into(), size_of::<ir::FaultRecord>() as u64);
                    let record = Buffer::new(name, Space::Global, base, bytes);
                    self.fault_record = Some(self.code.buffer(record));
                }
            }
        }
        for (id, buffer) in (0..).map(ir::BufferId).zip(&kernel.buffers) {
            if let Some(&base) = pointers.get(&kernel.pointer_of(id)) {
                self.add_buffer(id, buffer, Space::Global, base, u64::MAX, Reg::ZERO);
            }
        }
        for _ in &kernel.vars {
            let var = self.code.register();
            self.code.copy(var, Reg::ZERO);
            self.vars.push(var);
        }
        self.declare_allocated(body)
    }

    fn add_buffer(
        &mut self,
        id: ir::BufferId,
        of: &ir::Buffer,
        space: Space,
        base: Preset,
        bytes: u64,
        tag: Reg,
    ) {
        let buffer = Buffer { element: of.layout.size, ..Buffer::new(buffer_name(of), space, base, bytes) };
        self.buffers.insert(id, LoadedBuffer { index: self.code.buffer(buffer), tag });
    }

    /// Lays out every buffer that has an `Alloc`.
    fn declare_allocated(&mut self, block: &ir::Block) -> Refusal {
        for stmt in block {
            match &stmt.op {
                ir::Op::If { then, otherwise, .. } => {
                    self.declare_allocated(then)?;
                    self.declare_allocated(otherwise)?;
                }
                ir::Op::Scope { body, .. } | ir::Op::Loop { body, .. } | ir::Op::For { body, .. } => {
                    self.declare_allocated(body)?;
                }
                ir::Op::Alloc(id) if !self.buffers.contains_key(id) => self.allocate(*id)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Places one shared or local buffer, and gives it a lifetime tag.
    fn allocate(&mut self, id: ir::BufferId) -> Refusal {
        let buffer = self.kernel.buffers.get(id.0 as usize).ok_or("a buffer does not exist")?;
        let bytes = |len: u32| u64::from(len) * u64::from(buffer.layout.size);
        let (space, start, bytes) = match buffer.space {
            ir::Space::Shared { offset, len } => (Space::Shared, Preset::Constant(offset.into()), bytes(len)),
            // The buffer's length is not known here, so only the end of the block's shared memory bounds it.
            ir::Space::SizedAtLaunch { start } => (Space::Shared, self.preset(start)?, u32::MAX.into()),
            ir::Space::Local { len } => {
                let start = self.code.program.local_bytes.next_multiple_of(16);
                let end = u64::from(start) + bytes(len);
                require(end <= device::LOCAL_BYTES_PER_THREAD.into(), || {
                    format!("a thread's own arrays need more than {} bytes", device::LOCAL_BYTES_PER_THREAD)
                })?;
                self.code.program.local_bytes = end as u32;
                (Space::Local, Preset::Constant(start.into()), bytes(len))
            }
            _ => {
                return Err(format!("{} is neither shared nor local: lower the kernel", buffer_name(buffer)));
            }
        };
        // Tags are odd, since zero means never written, and different buffers' tags start far apart.
        let (tag, first) = (self.code.register(), self.code.constant((u64::from(id.0) * 0x9e36) | 1));
        self.code.copy(tag, first);
        self.code.program.tags.push(tag);
        self.add_buffer(id, buffer, space, start, bytes, tag);
        Ok(())
    }

    /// Converts a value that is a constant or a parameter to a preset.
    fn preset(&self, value: Value) -> Refusal<Preset> {
        if let Some(constant) = value.known() {
            return Ok(Preset::Constant(constant));
        }
        let mut params = self.kernel.params.iter().zip(&self.code.program.params);
        let (_, placed) = params
            .find(|(param, _)| param.temp().map(Value::Temp) == Some(value))
            .ok_or("it is no parameter")?;
        Ok(Preset::Param { offset: placed.offset, size: placed.size })
    }
}
