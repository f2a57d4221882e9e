//! Prints loads, stores, atomics and texture accesses.

use std::fmt::Write;

use super::expr::{Code, PrintExpr, bitcast};
use super::helpers::{self, Helper, Target};
use super::narrow_atomics::Update;
use super::{Printer, type_name};
use crate::ir::{AtomicOp, BufferId, Ordering, Place, Role, Space, Temp, Type, Value};

pub(super) const LANES: [char; 4] = ['x', 'y', 'z', 'w'];

/// Returns the C type of a scalar in memory. A `bool` is a `u8` there, since memory may hold any byte.
fn stored_type(ty: Type) -> &'static str {
    type_name(if ty == Type::Bool { Type::U8 } else { ty })
}

/// Returns CUDA's vector type for `lanes` scalars, such as `float4`.
pub(super) fn vector_type(ty: Type, lanes: usize) -> String {
    let stem = match ty {
        _ if lanes == 1 => return stored_type(ty).to_owned(),
        Type::Bool | Type::U8 => "uchar",
        Type::U16 | Type::F16 | Type::BF16 => "ushort",
        Type::U32 => "uint",
        Type::U64 => "ulonglong",
        Type::I8 => "char",
        Type::I16 => "short",
        Type::I32 => "int",
        Type::I64 => "longlong",
        Type::F32 => "float",
        Type::F64 => "double",
    };
    format!("{stem}{lanes}")
}

impl Printer<'_> {
    pub(super) fn element_type(&mut self, id: BufferId) -> String {
        match self.kernel.buffer(id).layout.as_scalar() {
            Some(ty) => stored_type(ty).to_owned(),
            None => format!("Element_{}", self.names.buffer(id)),
        }
    }

    /// Returns the struct of a buffer's element, or nothing for a scalar. The fields are named by their offsets.
    pub(super) fn element_struct(&mut self, id: BufferId) -> String {
        let layout = &self.kernel.buffer(id).layout;
        if layout.as_scalar().is_some() {
            return String::new();
        }
        let mut fields = layout.fields.clone();
        fields.sort_by_key(|field| field.offset);
        let (mut members, mut end) = (String::new(), 0);
        for (offset, ty) in
            fields.iter().map(|field| (field.offset, Some(field.ty))).chain([(layout.size, None)])
        {
            if offset > end {
                let _ = write!(members, " u8 padding{end}[{}];", offset - end);
            }
            if let Some(ty) = ty {
                let _ = write!(members, " {} at{offset};", stored_type(ty));
                end = offset + ty.size();
            }
        }
        format!("\nstruct {} {{{members} }};\n", self.element_type(id))
    }

    /// Returns the C lvalue of the scalar that starts at `place`.
    fn scalar_at(&mut self, place: Place) -> String {
        let layout = &self.kernel.buffer(place.buffer).layout;
        let (name, index) = (self.names.buffer(place.buffer), self.value(place.index));
        let element = match place.offset.div_euclid(layout.size as i32) {
            further if let Some(pointer) = self.pointer(place.buffer, place.index) => {
                format!("{pointer}[{further}]")
            }
            0 => format!("{name}[{index}]"),
            // The constant is added to the pointer and not to the index, which could wrap. nvcc can then fold it into
            // the instruction's address.
            further => format!("({name} + {})[{further}]", index.operand()),
        };
        match layout.as_scalar() {
            Some(_) => element,
            None => format!("{element}.at{}", place.offset.rem_euclid(layout.size as i32)),
        }
    }

    /// Returns whether the buffer's element has a field of type `ty` at `place`.
    fn is_declared(&self, place: Place, ty: Type) -> bool {
        let layout = &self.kernel.buffer(place.buffer).layout;
        let offset = place.offset.rem_euclid(layout.size as i32) as u32;
        layout.fields.iter().any(|field| field.offset == offset && stored_type(field.ty) == stored_type(ty))
    }

    /// Returns the memory that an access goes to, if the access must be written in PTX to avoid type punning. Under
    /// strict aliasing C++ may reorder two accesses of different types, which matters for memory that is both read and
    /// written.
    fn punned(&self, place: Place, ty: Type) -> Option<Target> {
        match self.kernel.buffer(place.buffer).space {
            _ if self.is_declared(place, ty) => None,
            Space::Global(Role::Input(_) | Role::Output { .. }) => None,
            Space::Global(_) => Some(Target::Global),
            _ => Some(Target::Shared),
        }
    }

    /// Returns the definitions of the constant tables that the kernel reads, with entries as bits. They are in global
    /// memory, since constant memory would serialise lanes that read different entries.
    pub(super) fn table_definitions(&self) -> String {
        let mut text = String::new();
        for (&id, name) in &self.tables {
            let entries = &self.kernel.tables[id as usize];
            let bits = type_name(entries[0].ty().unsigned());
            let _ = writeln!(text, "\nstatic __device__ const {bits} {name}[{}] = {{", entries.len());
            for row in entries.chunks(8) {
                let row: Vec<String> = row.iter().map(|entry| format!("{:#x},", entry.bits())).collect();
                let _ = writeln!(text, "    {}", row.join(" "));
            }
            text += "};\n";
        }
        text
    }

    /// Returns the C lvalue of `lanes` scalars of type `ty` at `place`.
    fn lvalue(&mut self, place: Place, ty: Type, lanes: usize, constant: bool) -> String {
        let scalar = self.scalar_at(place);
        if lanes == 1 && self.is_declared(place, ty) {
            return scalar;
        }
        format!("*({}{}*)&{scalar}", if constant { "const " } else { "" }, vector_type(ty, lanes))
    }

    fn guarded(&mut self, guard: Value, statement: &str) {
        let line = if guard == Value::TRUE {
            statement.to_owned()
        } else {
            format!("if ({}) {statement}", self.value(guard))
        };
        self.emit(&line);
    }

    /// Defines the values `to` as the lanes of the vector expression `source`, or as zeros where `guard` is false.
    pub(super) fn define(&mut self, to: &[Temp], source: String, guard: Value) {
        let (ty, vector) = (to[0].ty, vector_type(to[0].ty, to.len()));
        let source = match guard {
            Value::TRUE => source,
            _ if to.len() == 1 => format!("{} ? {source} : 0", self.value(guard).operand()),
            _ => format!("{} ? {source} : {vector}()", self.value(guard).operand()),
        };
        if let [only] = *to {
            let line = format!("const {} {} = {source};", type_name(ty), self.names.temp(only));
            return self.emit(&line);
        }
        let whole = self.names.fresh("wide");
        self.emit(&format!("const {vector} {whole} = {source};"));
        let lanes =
            to.iter().zip(LANES).map(|(&temp, lane)| format!("{} = {whole}.{lane}", self.names.temp(temp)));
        let line = format!("const {} {};", type_name(ty), lanes.collect::<Vec<_>>().join(", "));
        self.emit(&line);
    }

    pub(super) fn list(&mut self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value).to_string()).collect::<Vec<_>>().join(", ")
    }

    fn vector(&mut self, values: &[Value]) -> String {
        match values.len() {
            1 => self.list(values),
            lanes => format!("{}{{{}}}", vector_type(values[0].ty(), lanes), self.list(values)),
        }
    }

    pub(super) fn load(&mut self, to: &[Temp], from: Place, guard: Value) {
        if let Some(target) = self.punned(from, to[0].ty) {
            let load = self.helper(Helper::LoadWide(target, to[0].ty, to.len()));
            let source = format!("{load}(&{})", self.scalar_at(from));
            return self.define(to, source, guard);
        }
        let mut source = self.lvalue(from, to[0].ty, to.len(), true);
        // In a kernel with any inline assembly, nvcc does not infer that an input is read-only.
        if to.len() > 1 && matches!(self.kernel.buffer(from.buffer).space, Space::Global(Role::Input(_))) {
            source = format!("__ldg({})", source.trim_start_matches('*'));
        }
        self.define(to, source, guard);
    }

    pub(super) fn store(&mut self, to: Place, values: &[Value], guard: Value) {
        let target = match self.kernel.buffer(to.buffer).space {
            Space::Global(Role::Output { .. }) => Target::Output,
            Space::Global(_) => Target::Global,
            _ => Target::Shared,
        };
        let statement = match *values {
            [value] if self.punned(to, value.ty()).is_none() => {
                format!("{} = {};", self.lvalue(to, value.ty(), 1, false), self.value(value))
            }
            _ => {
                let store = self.helper(Helper::StoreWide(target, values[0].ty(), values.len()));
                format!("{store}(&{}, {});", self.scalar_at(to), self.list(values))
            }
        };
        self.guarded(guard, &statement);
    }

    pub(super) fn sample(&mut self, to: &[Temp], texture: Value, x: Value, y: Option<Value>) {
        let arguments: Vec<String> =
            [texture, x].into_iter().chain(y).map(|x| self.value(x).to_string()).collect();
        let (dimensions, texel) = (arguments.len() - 1, vector_type(to[0].ty, to.len()));
        self.define(to, format!("tex{dimensions}D<{texel}>({})", arguments.join(", ")), Value::TRUE);
    }

    pub(super) fn store_texel(
        &mut self,
        surface: Value,
        x: Value,
        y: Option<Value>,
        values: &[Value],
        guard: Value,
    ) {
        let bytes: u32 = values.iter().map(|value| value.ty().size()).sum();
        let texel = format!("({}){}", vector_type(values[0].ty(), values.len()), self.vector(values));
        let (surface, x) = (self.value(surface), self.value(x).operand());
        let statement = match y.map(|y| self.value(y)) {
            Some(y) => format!("surf2Dwrite({texel}, {surface}, {x} * {bytes}u, {y});"),
            None => format!("surf1Dwrite({texel}, {surface}, {x} * {bytes}u);"),
        };
        self.guarded(guard, &statement);
    }

    pub(super) fn atomic(
        &mut self,
        old: Option<Temp>,
        op: AtomicOp,
        place: Place,
        operand: Value,
        ordering: Ordering,
        guard: Value,
    ) {
        let ty = operand.ty();
        let releases = matches!(ordering, Ordering::Release | Ordering::AcqRel | Ordering::SeqCst);
        let acquires = matches!(ordering, Ordering::Acquire | Ordering::AcqRel | Ordering::SeqCst);
        // CUDA has only the unsigned form of most 64-bit atomics, and none for doubles but addition.
        let as_type = match op {
            AtomicOp::Load | AtomicOp::Store if ty.size() < 4 => ty.unsigned(),
            AtomicOp::Load | AtomicOp::Store | AtomicOp::Min | AtomicOp::Max => ty,
            AtomicOp::Add if ty.is_float() => ty,
            _ => ty.unsigned(),
        };
        let pointer = match self.lvalue(place, as_type, 1, false) {
            cast if cast.starts_with('*') => cast[1..].to_owned(),
            plain => format!("&{plain}"),
        };
        let mut argument = |value: Value| bitcast(self.value(value), ty, as_type).to_string();
        let arguments = match op {
            AtomicOp::Load => pointer,
            AtomicOp::CompareExchange(expected) => {
                format!("{pointer}, {}, {}", argument(expected), argument(operand))
            }
            _ => format!("{pointer}, {}", argument(operand)),
        };
        let function = match op {
            AtomicOp::Load => self.helper(Helper::Load(as_type, acquires)),
            AtomicOp::Store => self.helper(Helper::Store(as_type, releases)),
            _ if let Some(update) = Update::of(op).filter(|_| ty.size() < 4) => {
                self.helper(Helper::NarrowAtomic(update, as_type))
            }
            AtomicOp::Swap => "atomicExch".to_owned(),
            AtomicOp::CompareExchange(_) => "atomicCAS".to_owned(),
            other => format!("atomic{other:?}"),
        };
        let modifies = !matches!(op, AtomicOp::Load | AtomicOp::Store);
        if ordering == Ordering::SeqCst || releases && modifies {
            self.guarded(guard, helpers::fence(ordering));
        }
        let call = format!("{function}({arguments})");
        match old {
            Some(old) => self.define(&[old], bitcast(Code::atom(call), as_type, ty).to_string(), guard),
            None => self.guarded(guard, &(call + ";")),
        }
        if acquires && modifies {
            self.guarded(guard, helpers::fence(Ordering::Acquire));
        }
    }
}
