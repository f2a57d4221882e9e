//! Declares element types in C, with a struct for each `#[repr(C)]` struct.

use std::fmt::Write;

use pitchstone_codegen::ir::Type;
use pitchstone_dsl::element::declared::{Record, Shape};

use super::names::Scope;

/// Returns the standard C name of a scalar type. The 16-bit floats are passed as their bits, since C has neither.
pub fn scalar(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::U8 => "uint8_t",
        Type::U16 | Type::F16 | Type::BF16 => "uint16_t",
        Type::U32 => "uint32_t",
        Type::U64 => "uint64_t",
        Type::I8 => "int8_t",
        Type::I16 => "int16_t",
        Type::I32 => "int32_t",
        Type::I64 => "int64_t",
        Type::F32 => "float",
        Type::F64 => "double",
    }
}

/// Returns the size and the alignment of an element, in bytes.
pub fn measure(shape: &Shape) -> (usize, usize) {
    match shape {
        Shape::Scalar(ty, _) | Shape::Tag(ty, _) => (ty.size() as usize, ty.size() as usize),
        Shape::Array(element, len) => (measure(element).0 * len, measure(element).1),
        Shape::Record(record) => (record.size, record.align),
    }
}

/// The structs of one header, each after those that it holds.
#[derive(Clone)]
pub struct Types {
    prefix: String,
    scope: Scope,
    /// Each struct, with its C name and its definition.
    structs: Vec<(Record, String, String)>,
}

impl Types {
    pub fn new(prefix: &str) -> Types {
        Types { prefix: prefix.to_owned(), scope: Scope::default(), structs: Vec::new() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.structs.iter().map(|(_, name, _)| name.as_str())
    }

    pub fn definitions(&self) -> String {
        self.structs.iter().map(|(.., definition)| definition.as_str()).collect()
    }

    /// Declares `name` as a `shape`. With a star before it, the name is a pointer to one.
    pub fn declare(&mut self, shape: &Shape, name: &str) -> String {
        let ty = match shape {
            Shape::Scalar(_, "usize") => "size_t".to_owned(),
            Shape::Scalar(_, "isize") => "ptrdiff_t".to_owned(),
            Shape::Scalar(ty, _) | Shape::Tag(ty, _) => scalar(*ty).to_owned(),
            Shape::Record(record) => self.name(record),
            Shape::Array(element, len) if name.starts_with('*') => {
                return self.declare(element, &format!("({name})[{len}]"));
            }
            Shape::Array(element, len) => return self.declare(element, &format!("{name}[{len}]")),
        };
        name.strip_prefix('*').map_or_else(|| format!("{ty} {name}"), |name| format!("{ty}* {name}"))
    }

    fn name(&mut self, record: &Record) -> String {
        if let Some((_, name, _)) = self.structs.iter().find(|(known, ..)| known == record) {
            return name.clone();
        }
        // `a::Pair<b::Point, f32>` becomes `Pair_Point_f32`.
        let paths = record.name.split(|c: char| !c.is_alphanumeric() && !"_:{}".contains(c));
        let words: Vec<&str> =
            paths.filter_map(|path| path.rsplit(':').next()).filter(|it| !it.is_empty()).collect();
        let name = self.scope.fresh(&format!("{}_{}", self.prefix, words.join("_")));
        let definition = self.define(record, &name);
        self.structs.push((record.clone(), name.clone(), definition));
        name
    }

    fn define(&mut self, record: &Record, name: &str) -> String {
        let fields: Vec<_> = record.fields.iter().filter(|(.., shape)| measure(shape).0 > 0).collect();
        let natural = fields.iter().map(|(.., shape)| measure(shape).1).max();
        let (mut members, mut scope, mut end) = (String::new(), Scope::default(), 0usize);
        let mut checks = format!("sizeof({name}) == {}", record.size);
        for (field, offset, shape) in fields {
            let (size, align) = measure(shape);
            // An empty field may have moved this one.
            if *offset > end.next_multiple_of(align) {
                let _ = writeln!(members, "    uint8_t {}[{}];", scope.fresh("padding"), offset - end);
            }
            let is_raised = *offset == 0 && natural < Some(record.align);
            let raised = if is_raised { format!("alignas({}) ", record.align) } else { String::new() };
            let field = scope.fresh(field);
            let _ = writeln!(members, "    {raised}{};", self.declare(shape, &field));
            let _ = write!(checks, "\n    && offsetof({name}, {field}) == {offset}");
            end = offset + size;
        }
        format!(
            "\ntypedef struct {name} {{\n{members}}} {name};\nstatic_assert({checks}, \"the layout is Rust's\");\n"
        )
    }
}
