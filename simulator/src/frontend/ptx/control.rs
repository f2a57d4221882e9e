//! Translates branches, barriers, fences and warp collectives.

use super::form::{Form, Refusal, require};
use super::syntax::{Operand, Type};
use super::translate::{Symbol, Translator};
use crate::program::{Barrier, Collective, Op, Order, ReduceOp, Reg, Shuffle};

const U32: Type = Type::U32;

impl<'u> Translator<'_, 'u> {
    /// Translates any instruction that no other module handles, or refuses it as unknown.
    pub fn control(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let name = form.name;
        let (arity, op) = match name {
            "bra" => {
                form.ignore(&["uni"]);
                let [Operand::Name(name, 0)] = form.operands else { return Err("it needs a label".into()) };
                (1, Op::Branch(self.label(name)?.0))
            }
            "brx" => return self.branch_table(form),
            "ret" => {
                form.ignore(&["uni"]);
                (0, self.return_label().map_or(Op::Exit, |end| Op::Branch(end.0)))
            }
            "exit" => (0, Op::Exit),
            "trap" | "brkpt" => (0, Op::Trap("the kernel executed `trap`")),
            "nanosleep" => {
                let (ty, [time]) = (form.int(&[32])?, form.exactly()?);
                self.source(time, ty)?;
                (1, Op::Sleep)
            }
            // Kernels run one at a time and there are no separate proxies, so these two have nothing to
            // order.
            "griddepcontrol" => {
                (0, form.need(&[("wait", ()), ("launch_dependents", ())]).map(|()| Op::Nothing)?)
            }
            "fence" if form.take("proxy") => {
                form.need(&[("async", ()), ("alias", ())])?;
                form.space();
                (0, Op::Nothing)
            }
            "fence" | "membar" => {
                form.ignore(&["mbarrier_init"]);
                let both =
                    Order { acquire: true, release: true, total: form.name == "membar", ..Order::RELAXED };
                (0, Op::Fence(form.order(both)))
            }
            "activemask" => {
                let (_, (to, _)) = (form.int(&[32])?, self.signature(form, &[])?);
                self.code.emit(Op::ActiveMask, &[to], &[]);
                return Ok(());
            }
            "bar" if form.take("warp") => {
                form.need(&[("sync", ())])?;
                let members = self.source(&form.exactly::<1>()?[0], U32)?;
                self.code.emit(Op::Collective(Collective::Sync), &[], &[members]);
                return Ok(());
            }
            "bar" | "barrier" => return self.barrier(form),
            "shfl" | "vote" | "match" | "redux" | "elect" => return self.collective(form),
            _ => return Err("the simulator does not know this instruction".into()),
        };
        require(form.operands.len() == arity, "it has the wrong number of operands")?;
        self.code.emit(op, &[], &[]);
        Ok(())
    }

    fn branch_table(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("idx", ())])?;
        form.ignore(&["uni"]);
        let (index, names) = match form.exactly()? {
            [index, Operand::Name(table, 0)] if let Some(Symbol::Targets(names)) = self.lookup(table)? => {
                (index, names)
            }
            _ => return Err("it needs a `.branchtargets` list".into()),
        };
        let targets = names.iter().map(|name| Ok(self.label(name)?.0)).collect::<Refusal<_>>()?;
        let index = self.source(index, U32)?;
        self.code.emit(Op::Switch(targets), &[], &[index]);
        Ok(())
    }

    fn barrier(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.ignore(&["cta"]);
        let aligned = form.name == "bar" || form.take("aligned");
        let (waits, reduces) =
            form.need(&[("sync", (true, false)), ("arrive", (false, false)), ("red", (true, true))])?;
        let (fold, to, place, vote) = match (reduces, form.operands) {
            (false, place) => (None, Reg::SINK, place, Reg::ZERO),
            (true, [to, place @ .., vote]) => {
                let fold =
                    form.need(&[("popc", ReduceOp::Add), ("and", ReduceOp::And), ("or", ReduceOp::Or)])?;
                form.ty(|ty| ty == if fold == ReduceOp::Add { U32 } else { Type::PREDICATE })?;
                (Some(fold), self.target(to)?, place, self.source(vote, Type::PREDICATE)?)
            }
            _ => return Err("it has too few operands".into()),
        };
        let (id, count) = match self.sources(place, U32)?[..] {
            [id] => (id, Reg::ZERO),
            [id, count] => (id, count),
            _ => return Err("it takes a barrier's number, and perhaps a count of threads".into()),
        };
        self.code.emit(Op::Barrier(Barrier { waits, aligned, fold }), &[to], &[id, count, vote]);
        Ok(())
    }

    fn collective(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("sync", ())])?;
        let name = form.name;
        let (op, ty, arity) = match name {
            "shfl" => {
                let modes = [
                    ("up", Shuffle::Up),
                    ("down", Shuffle::Down),
                    ("bfly", Shuffle::Butterfly),
                    ("idx", Shuffle::Index),
                ];
                (Collective::Shuffle(form.need(&modes)?), form.int(&[32])?, 3)
            }
            "match" => {
                let (all, ty) = (form.need(&[("any", false), ("all", true)])?, form.int(&[32, 64])?);
                (if all { Collective::MatchAll(ty.mask()) } else { Collective::MatchAny(ty.mask()) }, ty, 1)
            }
            "redux" => {
                let ty = form.int(&[32])?;
                let signed = ty.is_signed();
                let (min, max) = (("min", ReduceOp::Min { signed }), ("max", ReduceOp::Max { signed }));
                let folds = [
                    ("add", ReduceOp::Add),
                    ("and", ReduceOp::And),
                    ("or", ReduceOp::Or),
                    ("xor", ReduceOp::Xor),
                    min,
                    max,
                ];
                (Collective::Reduce(form.need(&folds)?), ty, 1)
            }
            "vote" if form.take("ballot") => {
                (Collective::Ballot, form.int(&[32]).map(|_| Type::PREDICATE)?, 1)
            }
            "vote" => {
                let modes = [
                    ("all", Collective::Reduce(ReduceOp::And)),
                    ("any", Collective::Reduce(ReduceOp::Or)),
                    ("uni", Collective::MatchAll(1)),
                ];
                (form.need(&modes)?, form.ty(|ty| ty == Type::PREDICATE)?, 1)
            }
            _ => (Collective::Elect, U32, 0),
        };
        let [to, values @ .., members] = form.operands else { return Err("it has too few operands".into()) };
        require(values.len() == arity, "it has the wrong number of operands")?;
        let (mut to, mut src) = (self.targets(to)?, vec![self.source(members, U32)?]);
        src.extend(self.sources(values, ty)?);
        if form.name == "vote" && op == Collective::MatchAll(1) {
            // `vote.uni` returns whether the lanes agree, which is the second result of `match.all`.
            to.reverse();
        }
        self.code.emit(Op::Collective(op), &to, &src);
        Ok(())
    }
}
