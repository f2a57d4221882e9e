//! The IR as text, for `PITCHSTONE_DUMP` and for the snapshot tests of passes.
//!
//! Values, variables and labels are numbered in the order in which they appear, so that the text does not
//! depend on how many temporaries earlier passes made. `%x` is a value, `$x` a variable and `@x` a buffer.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::{
    AtomicOp, BufferId, Collective, Expr, Kernel, Label, LoopHint, Op, Param, Place, Stmt, Temp, Type, Value,
    Var, walk,
};

/// Prints `body` as the body of `kernel`, preceded by the parameters and by the buffers that it allocates.
pub fn display(kernel: &Kernel, body: &[Stmt]) -> String {
    let mut text =
        Text { kernel, out: String::new(), names: FxHashMap::default(), counts: FxHashMap::default() };
    let params: Vec<String> = kernel.params.iter().map(|&param| text.param(param)).collect();
    let _ = writeln!(text.out, "kernel {}({}) threads {} {{", kernel.name, params.join(", "), kernel.threads);
    let mut declared = Vec::new();
    walk(body, &mut |stmt| {
        if let Op::Alloc(id) = stmt.op
            && !declared.contains(&id)
        {
            declared.push(id);
        }
    });
    for id in declared {
        let (name, buffer) = (text.buffer(id), kernel.buffer(id));
        let element = buffer.layout.as_scalar().map_or_else(String::new, lower_case);
        text.line(1, &format!("{name}: {element} in {}", buffer.space));
    }
    text.block(1, body);
    text.out + "}\n"
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&display(self, &self.all_versions()))
    }
}

impl fmt::Display for super::Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global(_) => write!(f, "global"),
            Self::Group { level, launch_len: Some(_), .. } => {
                write!(f, "each {}[planned]", lower_case(level))
            }
            Self::SizedAtLaunch { .. } => write!(f, "shared[planned]"),
            Self::Group { level, len, .. } => write!(f, "each {}[{len}]", lower_case(level)),
            Self::Shared { offset, len } => write!(f, "shared[{len}] at {offset}"),
            Self::Local { len } => write!(f, "local[{len}]"),
        }
    }
}

fn lower_case(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

/// The state of the IR printer.
struct Text<'a> {
    kernel: &'a Kernel,
    out: String,
    /// The name that each value, variable, buffer and label was given, by its sigil and id.
    names: FxHashMap<(char, u32), String>,
    /// How many names have been made from each sigil and stem.
    counts: FxHashMap<(char, &'a str), u32>,
}

impl<'a> Text<'a> {
    /// Returns the printed name for an id, and chooses it on first use: `%x`, then `%x.2` for a second `x`,
    /// and `%1`, `%2` for values without a name.
    fn name(&mut self, sigil: char, id: u32, stem: Option<&'a str>) -> String {
        let (stem, counts) = (stem.unwrap_or(""), &mut self.counts);
        let name = self.names.entry((sigil, id)).or_insert_with(|| {
            let count = counts.entry((sigil, stem)).or_default();
            *count += 1;
            match (stem, *count) {
                ("", count) => format!("{sigil}{count}"),
                (_, 1) => format!("{sigil}{stem}"),
                (_, count) => format!("{sigil}{stem}.{count}"),
            }
        });
        name.clone()
    }

    fn temp(&mut self, temp: Temp) -> String {
        self.name('%', temp.id, self.kernel.temps[temp.id as usize])
    }

    fn var(&mut self, var: Var) -> String {
        self.name('$', var.id, self.kernel.vars[var.id as usize])
    }

    fn buffer(&mut self, id: BufferId) -> String {
        self.name('@', id.0, self.kernel.buffer(id).name)
    }

    fn label(&mut self, label: Label) -> String {
        self.name('\'', label.0, None)
    }

    fn defined(&mut self, temps: &[Temp]) -> String {
        let names: Vec<String> = temps.iter().map(|&temp| self.temp(temp)).collect();
        format!(
            "{}: {}",
            names.join(", "),
            temps.first().map_or_else(String::new, |temp| lower_case(temp.ty))
        )
    }

    fn param(&mut self, param: Param) -> String {
        match param {
            Param::Field { temp, .. } | Param::Len { temp, .. } => self.defined(&[temp]),
            Param::Planned(temp) => format!("planned {}", self.defined(&[temp])),
            Param::Pointer(id) => self.buffer(id),
            Param::Fault => "fault".to_owned(),
        }
    }

    fn value(&mut self, value: Value) -> String {
        match value {
            Value::Temp(temp) => self.temp(temp),
            Value::Const(x) if x.ty() == Type::Bool => (x.bits() != 0).to_string(),
            Value::Const(x) if x.ty().is_float() => format!("{:?}", x.float()),
            // The builder writes `x - c` as `x + (2^64 - c)`, which reads best as a negative number.
            Value::Const(x) if x.ty() == Type::U64 => (x.bits() as i64).to_string(),
            Value::Const(x) => x.int().to_string(),
        }
    }

    fn values(&mut self, values: impl IntoIterator<Item = Value>) -> String {
        values.into_iter().map(|value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn place(&mut self, place: Place, guard: Value) -> String {
        let mut text = format!("{}[{}]", self.buffer(place.buffer), self.value(place.index));
        if place.offset != 0 {
            let _ = write!(text, "{:+}", place.offset);
        }
        text + &self.guard(guard)
    }

    fn guard(&mut self, guard: Value) -> String {
        if guard == Value::TRUE { String::new() } else { format!(" if {}", self.value(guard)) }
    }

    fn expr(&mut self, expr: Expr) -> String {
        let head = match expr {
            Expr::Unary(op, _) => lower_case(op),
            Expr::Binary(op, ..) => lower_case(op),
            Expr::Packed(op, ty, ..) => format!("{}.{}x2", lower_case(op), lower_case(ty)),
            Expr::NarrowPair(ty, ..) => format!("cast.{}x2", lower_case(ty)),
            Expr::MulAdd(..) => "mul_add".to_owned(),
            Expr::Dot4(..) => "dot4".to_owned(),
            Expr::Select(..) => "select".to_owned(),
            Expr::Cast(..) => "cast".to_owned(),
            Expr::Bitcast(..) => "bitcast".to_owned(),
            Expr::Lookup(table, ..) => format!("lookup table{}", table.0),
            Expr::Blocked(_) => "blocked".to_owned(),
            Expr::Opaque(_) => "opaque".to_owned(),
            Expr::ThreadIndex => "thread_index".to_owned(),
            Expr::BlockIndex => "block_index".to_owned(),
            Expr::BlockCount => "block_count".to_owned(),
            Expr::Address(id) => format!("address {}", self.buffer(id)),
        };
        format!("{head} {}", self.values(expr.operands())).trim_end().to_owned()
    }

    fn line(&mut self, depth: usize, text: &str) {
        let _ = writeln!(self.out, "{:1$}{text}", "", 2 * depth);
    }

    fn block(&mut self, depth: usize, block: &[Stmt]) {
        for Stmt { op, .. } in block {
            let results = op.results();
            let defined = if results.is_empty() { String::new() } else { self.defined(results) + " = " };
            let head = defined + &self.head(op);
            let blocks =
                op.blocks().enumerate().filter(|(position, inner)| *position == 0 || !inner.is_empty());
            for (position, inner) in blocks {
                self.line(depth, &if position == 0 { format!("{head} {{") } else { "} else {".to_owned() });
                self.block(depth + 1, inner);
            }
            self.line(depth, if op.is_structured() { "}" } else { &head });
        }
    }

    /// Prints an operation without its results and its nested blocks.
    fn head(&mut self, op: &Op) -> String {
        match *op {
            Op::Let(_, expr) => self.expr(expr),
            Op::Get(_, var) => self.var(var),
            Op::Set(var, value) => format!("{} = {}", self.var(var), self.value(value)),
            Op::Pick { index, ref values, .. } => {
                format!("pick {} of [{}]", self.value(index), self.values(values.iter().copied()))
            }
            Op::Put { index, value, ref values, .. } => {
                let (value, index) = (self.value(value), self.value(index));
                format!("put {value} at {index} of [{}]", self.values(values.iter().copied()))
            }
            Op::Load { from, guard, .. } => format!("load {}", self.place(from, guard)),
            Op::Store { to, ref values, guard } => {
                format!("store {} to {}", self.values(values.iter().copied()), self.place(to, guard))
            }
            Op::Atomic { op, place, operand, ordering, guard, .. } => {
                let name = match op {
                    AtomicOp::CompareExchange(expected) => format!("exchange {} for", self.value(expected)),
                    other => lower_case(other),
                };
                let (ordering, operand) = (lower_case(ordering), self.value(operand));
                format!("atomic {ordering} {name} {operand} at {}", self.place(place, guard))
            }
            Op::CopyAsync { to, from, bytes, guard } => {
                format!(
                    "copy {bytes} bytes to {} from {}",
                    self.place(to, Value::TRUE),
                    self.place(from, guard)
                )
            }
            Op::CommitCopies => "commit copies".to_owned(),
            Op::AwaitCopies(left) => format!("await copies but {left}"),
            Op::LoadMatrices { from, transposed, .. } => {
                format!(
                    "load {}matrices {}",
                    if transposed { "transposed " } else { "" },
                    self.place(from, Value::TRUE)
                )
            }
            Op::Mma { factors, ref operands, .. } => {
                format!("mma.{} {}", lower_case(factors), self.values(operands.iter().copied()))
            }
            Op::Tile(ref tile) => {
                let mut operands: Vec<String> = tile.tiles.iter().map(|&tile| self.value(tile)).collect();
                operands.extend(tile.staged.iter().map(|staged| self.place(staged.place, Value::TRUE)));
                let kind = lower_case(tile.kind);
                let name = kind.split(' ').next().unwrap_or_default();
                format!("tile {}x{} {name} {}", tile.shape.rows, tile.shape.cols, operands.join(", "))
            }
            Op::Sample { texture, x, y, .. } => {
                format!("sample {}", self.values([texture, x].into_iter().chain(y)))
            }
            Op::StoreTexel { surface, x, y, ref values, guard } => {
                let (values, at) = (self.values(values.iter().copied()), [surface, x].into_iter().chain(y));
                format!("store {values} to texel {}{}", self.values(at), self.guard(guard))
            }
            Op::Check { ok, site, details } => {
                format!("check {} else site{}({})", self.value(ok), site.0, self.values(details))
            }
            Op::Faulted(_) => "faulted".to_owned(),
            Op::If { cond, .. } => format!("if {}", self.value(cond)),
            Op::Scope { label, .. } => format!("{}: scope", self.label(label)),
            Op::Loop { label, .. } => format!("{}: loop", self.label(label)),
            Op::For { label, index, start, end, step, hint, .. } => {
                let hint = if hint == LoopHint::None { String::new() } else { lower_case(hint) + " " };
                let (label, index) = (self.label(label), self.defined(&[index]));
                let [start, end, step] = [start, end, step].map(|value| self.value(value));
                format!("{label}: {hint}for {index} in {start}..{end} step {step}")
            }
            Op::Break(label) => format!("break {}", self.label(label)),
            Op::Barrier(level) => format!("barrier {}", lower_case(level)),
            Op::Boundary(level, of) => format!("boundary {} {}", lower_case(level), lower_case(of)),
            Op::Sleep(nanoseconds) => format!("sleep {nanoseconds}"),
            Op::Fence(ordering) => format!("fence {}", lower_case(ordering)),
            Op::Collective { op: Collective::Shuffle(lane), operand, .. } => {
                format!("shuffle {} from {}", self.value(operand), self.value(lane))
            }
            Op::Collective { op, operand, .. } => format!("{} {}", lower_case(op), self.value(operand)),
            Op::Alloc(id) => format!("alloc {}", self.buffer(id)),
            Op::Par { level, index, len, .. } => {
                format!("par {} {} < {}", lower_case(level), self.temp(index), self.value(len))
            }
            Op::Lanes { index, .. } => format!("lanes {}", self.temp(index)),
            Op::Region { level, .. } => format!("region {}", lower_case(level)),
        }
    }
}
