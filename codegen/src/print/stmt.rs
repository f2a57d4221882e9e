//! Prints statements and control flow.

use super::expr::PrintExpr;
use super::helpers::{self, Helper};
use super::{Printer, type_name};
use crate::RustLine;
use crate::ir::{self, Collective, Label, Level, Location, LoopHint, Op, Stmt, Temp, Type, Value};

const ALL_LANES: &str = "0xffffffffu";

impl Printer<'_> {
    pub(super) fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            match stmt.op {
                Op::Let(temp, _) | Op::Get(temp, _) if self.inlined.get(temp).is_some() => {}
                Op::Alloc(_) => {}
                ref op => {
                    self.cite(stmt.at);
                    self.stmt(op);
                }
            }
        }
    }

    /// Prints a `// file:line` comment for a line of Rust, unless the last such comment cited the same line.
    fn cite(&mut self, at: Location) {
        if self.line.replace(at).is_none_or(|last| (last.line(), last.file()) != (at.line(), at.file())) {
            let file: String = at.file().chars().map(|c| if c.is_control() { '?' } else { c }).collect();
            self.citations.push((self.text.len(), RustLine { file: at.file(), line: at.line() }));
            self.emit(&format!("// {file}:{}", at.line()));
        }
    }

    fn braced(&mut self, head: &str, body: &[Stmt]) {
        self.emit(format!("{head} {{").trim_start());
        self.indented(body);
        self.emit("}");
    }

    fn indented(&mut self, body: &[Stmt]) {
        self.depth += 1;
        for line in std::mem::take(&mut self.opening) {
            self.emit(&line);
        }
        self.block(body);
        self.depth -= 1;
    }

    fn constant(&mut self, temp: Temp, source: &str) {
        let line = format!("const {} {} = {source};", type_name(temp.ty), self.names.temp(temp));
        self.emit(&line);
    }

    fn stmt(&mut self, op: &Op) {
        match *op {
            Op::Let(temp, expr) => {
                let source = self.expr(expr).to_string();
                self.constant(temp, &source);
            }
            Op::Get(temp, var) if let Some(&buffer) = self.kernel.cursors.get(&var) => {
                let (ty, name) = (self.pointer_type(buffer), self.names.temp(temp));
                let line = format!("{ty} const {name} = {};", self.names.var(var));
                self.emit(&line);
            }
            Op::Set(var, index) if let Some(&buffer) = self.kernel.cursors.get(&var) => {
                self.set_cursor(var, buffer, index)
            }
            Op::Get(temp, var) => {
                let source = self.names.var(var);
                self.constant(temp, &source);
            }
            Op::Set(var, value) => {
                let line = format!("{} = {};", self.names.var(var), self.value(value));
                self.emit(&line);
            }
            Op::Load { ref to, from, guard } => self.load(to, from, guard),
            Op::Store { to, ref values, guard } => self.store(to, values, guard),
            Op::Atomic { old, op, place, operand, ordering, guard } => {
                self.atomic(old, op, place, operand, ordering, guard)
            }
            Op::CopyAsync { to, from, bytes, guard } => self.copy_async(to, from, bytes, guard),
            Op::CommitCopies => self.commit_copies(),
            Op::AwaitCopies(left) => self.await_copies(left),
            Op::LoadMatrices { ref to, from, transposed } => self.load_matrices(to, from, transposed),
            Op::Mma { ref to, factors, ref operands } => self.mma(to, factors, operands),
            Op::Sample { ref to, texture, x, y } => self.sample(to, texture, x, y),
            Op::StoreTexel { surface, x, y, ref values, guard } => {
                self.store_texel(surface, x, y, values, guard)
            }
            Op::Check { ok, site, details: [a, b] } => {
                let (report, ok) = (self.helper(Helper::Fault), self.value(ok).negated());
                let line = format!(
                    "if ({ok}) {report}(fault, {}, {}, {});",
                    site.0 + 1,
                    self.value(a),
                    self.value(b)
                );
                self.emit(&line);
            }
            Op::Faulted(temp) => self.constant(temp, "*(volatile u64*)&fault->site != 0"),
            Op::If { cond, ref then, ref otherwise } => self.branch(cond, then, otherwise),
            Op::Scope { label, ref body } => {
                self.braced("", body);
                self.land(label);
            }
            Op::Loop { label, ref body } => self.repeat("for (;;)", label, body),
            Op::For { label, index, start, end, step, hint, ref body } => {
                let (ty, i) = (type_name(index.ty), self.names.temp_or(index, "i"));
                let advance = if step.known() == Some(1) {
                    format!("++{i}")
                } else {
                    format!("{i} += {}", self.value(step))
                };
                let head = format!(
                    "for ({ty} {i} = {}; {i} < {}; {advance})",
                    self.value(start),
                    self.value(end).operand()
                );
                // A block usually runs one iteration of the grid-stride loop. Hoisting values out of it saves nothing and
                // lengthens their live ranges, so each iteration reads `threadIdx` anew.
                if hint == LoopHint::Grid && ir::any(body, &|op| op.effects().team.is_some()) {
                    let fresh = self.helper(Helper::ThreadIndex(self.kernel.threads));
                    self.opening.push(format!("const uint3 threadIdx = {fresh}();"));
                }
                // Strength reduction across iterations of the grid-stride loop also only costs registers. The empty
                // `asm` hides the induction variable from nvcc.
                if hint == LoopHint::Grid
                    && index.ty.size() == 4
                    && ir::any(body, &|op| op.effects().is_loop())
                {
                    self.opening.push(format!(r#"asm("" : "+r"({i}));"#));
                }
                match hint {
                    LoopHint::None => {}
                    LoopHint::Gathers => self.emit("#pragma unroll 8"),
                    LoopHint::Grid | LoopHint::Rolled | LoopHint::Cold | LoopHint::Pipelined(_) => {
                        self.emit("#pragma unroll 1")
                    }
                }
                self.repeat(&head, label, body);
            }
            Op::Break(label) => match self.loops.last() {
                Some(&(inner, _)) if inner == label => self.emit("break;"),
                Some(&(_, rest)) if rest == Some(label) => self.emit("continue;"),
                _ => {
                    let next = self.targets.len() + 1;
                    let line = format!("goto Done{};", self.targets.entry(label).or_insert(next));
                    self.emit(&line);
                }
            },
            Op::Barrier(Level::Warp) => self.emit("__syncwarp();"),
            Op::Barrier(_) => self.emit("__syncthreads();"),
            Op::Boundary(..) => {}
            Op::Sleep(nanoseconds) => self.emit(&format!("__nanosleep({nanoseconds});")),
            Op::Fence(ordering) => self.emit(helpers::fence(ordering)),
            Op::Collective { to, op, operand } => {
                let x = self.value(operand);
                let source = match op {
                    Collective::Shuffle(lane) => {
                        format!("__shfl_sync({ALL_LANES}, {x}, {})", self.value(lane))
                    }
                    Collective::ShuffleDown(by) => format!("__shfl_down_sync({ALL_LANES}, {x}, {by})"),
                    Collective::ShuffleUp(by) => format!("__shfl_up_sync({ALL_LANES}, {x}, {by})"),
                    Collective::ShuffleXor(bits) => format!("__shfl_xor_sync({ALL_LANES}, {x}, {bits})"),
                    Collective::Ballot => format!("__ballot_sync({ALL_LANES}, {x})"),
                    Collective::MatchAny if operand.ty() == Type::U8 => {
                        format!("{}({x})", self.helper(Helper::MatchByte))
                    }
                    Collective::MatchAny => format!("__match_any_sync({ALL_LANES}, {x})"),
                    Collective::BlockAny => format!("__syncthreads_or({x})"),
                };
                self.constant(to, &source);
            }
            Op::Alloc(_)
            | Op::Pick { .. }
            | Op::Put { .. }
            | Op::Tile(_)
            | Op::Par { .. }
            | Op::Lanes { .. }
            | Op::Region { .. } => {
                unreachable!("the verifier allows no levels in final IR")
            }
        }
    }

    fn branch(&mut self, cond: Value, then: &[Stmt], otherwise: &[Stmt]) {
        let cond = self.value(cond);
        if then.is_empty() {
            return self.braced(&format!("if ({})", cond.negated()), otherwise);
        }
        self.emit(&format!("if ({cond}) {{"));
        self.indented(then);
        if !otherwise.is_empty() {
            self.emit("} else {");
            self.indented(otherwise);
        }
        self.emit("}");
    }

    /// Prints a loop. If its body ends in a `Scope`, a break out of that scope is C's `continue`.
    fn repeat(&mut self, head: &str, label: Label, body: &[Stmt]) {
        let rest =
            body.last().filter(|last| matches!(last.op, Op::Scope { .. })).and_then(|last| last.op.label());
        self.loops.push((label, rest));
        self.braced(head, body);
        self.loops.pop();
        self.land(label);
    }

    /// Prints the C label for `label`, if a `goto` has named it.
    fn land(&mut self, label: Label) {
        if let Some(number) = self.targets.get(&label) {
            self.emit(&format!("Done{number}:;"));
        }
    }
}
