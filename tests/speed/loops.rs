//! Finds the loops in one function's SASS, and decides which of them are hot.
//!
//! ptxas moves rare paths to the end of a function and branches back from there, so a backward branch alone
//! does not make a loop. This module finds natural loops: those closed by a branch to an instruction that
//! dominates it.

use std::collections::{BTreeMap, BTreeSet};

use crate::sass::instructions;

/// One SASS instruction.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    address: u64,
    pub text: &'a str,
}

impl<'a> Instruction<'a> {
    /// Returns the opcode with its modifiers, such as `LDG.E.128`.
    fn opcode(self) -> &'a str {
        self.text.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default()
    }

    /// Returns whether the opcode is `name`, ignoring modifiers.
    pub fn is(self, name: &str) -> bool {
        self.opcode().split('.').next() == Some(name)
    }

    fn has(self, modifier: &str) -> bool {
        self.opcode().split('.').skip(1).any(|own| own == modifier)
    }

    /// Returns the target address of a branch or a call.
    fn target(self) -> Option<u64> {
        u64::from_str_radix(self.text.rsplit_once("0x")?.1, 16).ok()
    }

    /// Returns whether control can fall through to the next instruction. A branch's predicate may be a prefix
    /// or an operand.
    fn falls_through(self) -> bool {
        let ends = self.is("BRA") || self.is("EXIT") || self.is("RET");
        !ends || self.text.starts_with('@') || (self.is("BRA") && self.text.contains(','))
    }

    /// Returns whether this is the compare-and-swap that claims the fault record. The everyday kernels have
    /// no other compare-and-swap.
    fn reports_fault(self) -> bool {
        (self.is("ATOMG") || self.is("ATOM")) && self.has("CAS")
    }

    /// Returns whether this starts an integer division, which converts its divisor to a float, rounded up, in
    /// order to take the reciprocal.
    fn starts_division(self) -> bool {
        self.is("I2F") && self.has("RP")
    }

    pub fn touches_local_memory(self) -> bool {
        self.is("LDL") || self.is("STL")
    }
}

pub struct Loop<'a> {
    /// The loop's instructions, without those of its inner loops.
    pub body: Vec<Instruction<'a>>,
    /// Whether the body contains an integer division's sequence, or calls one.
    pub divides: bool,
    /// Whether the body can report a failed check.
    pub is_checked: bool,
}

impl Loop<'_> {
    pub fn listing(&self) -> String {
        self.body.iter().map(|it| format!("{:04x}  {}\n", it.address, it.text)).collect()
    }
}

/// The control-flow graph, with a node for each instruction. A call is not an edge.
struct Graph<'a> {
    code: Vec<Instruction<'a>>,
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
}

/// Returns the nodes that are reachable from `start` along `edges` without entering `barrier`.
fn reach(edges: &[Vec<usize>], start: usize, barrier: Option<usize>) -> BTreeSet<usize> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(node) = pending.pop() {
        if Some(node) != barrier && seen.insert(node) {
            pending.extend(&edges[node]);
        }
    }
    seen
}

impl<'a> Graph<'a> {
    fn new(sass: &'a str) -> Graph<'a> {
        let code: Vec<_> =
            instructions(sass).into_iter().map(|(address, text)| Instruction { address, text }).collect();
        assert!(
            code.is_sorted_by_key(|it| it.address) && !code.is_empty(),
            "this is not one function: {sass}"
        );
        let none = vec![Vec::new(); code.len()];
        let mut graph = Graph { code, successors: none.clone(), predecessors: none };
        for from in 0..graph.code.len() {
            let instruction = graph.code[from];
            assert!(!instruction.is("BRX"), "the listing does not say where {} goes", instruction.text);
            let next = (instruction.falls_through() && from + 1 < graph.code.len()).then_some(from + 1);
            for to in next.into_iter().chain(instruction.is("BRA").then(|| graph.target(instruction))) {
                graph.successors[from].push(to);
                graph.predecessors[to].push(from);
            }
        }
        graph
    }

    fn target(&self, jump: Instruction<'_>) -> usize {
        let found = jump.target().and_then(|to| self.code.binary_search_by_key(&to, |it| it.address).ok());
        found.unwrap_or_else(|| panic!("{} goes to no instruction", jump.text))
    }

    /// Returns whether `instruction` passes `test`, or calls a subroutine with an instruction that does.
    fn does(&self, instruction: Instruction<'a>, test: fn(Instruction<'a>) -> bool) -> bool {
        let called = || reach(&self.successors, self.target(instruction), None);
        test(instruction)
            || (instruction.is("CALL") && called().into_iter().any(|node| test(self.code[node])))
    }

    /// Returns the nodes of each natural loop, keyed by the loop's header.
    fn natural_loops(&self) -> BTreeMap<usize, BTreeSet<usize>> {
        let live = reach(&self.successors, 0, None);
        let mut loops: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        for &header in live.iter().filter(|&&node| self.predecessors[node].len() > 1) {
            // The header dominates just the nodes that cannot be reached without it.
            let undominated = reach(&self.successors, 0, Some(header));
            for &latch in
                self.predecessors[header].iter().filter(|it| live.contains(it) && !undominated.contains(it))
            {
                let nodes = reach(&self.predecessors, latch, Some(header));
                loops.entry(header).or_default().extend(nodes.intersection(&live).chain([&header]));
            }
        }
        loops
    }
}

/// Returns the hot loops: those in which a launch spends its time when no check fails.
///
/// The compiler keeps a checked copy of a loop for launches in which a check may fail. So a checked loop
/// counts as cold if the kernel has an unchecked loop that could be its fast copy, which is any that does not
/// enclose it.
pub fn hot(sass: &str) -> Vec<Loop<'_>> {
    let graph = Graph::new(sass);
    let loops = graph.natural_loops();
    let describe = |(header, nodes): (&usize, &BTreeSet<usize>)| {
        let inner: Vec<_> =
            loops.iter().filter(|(other, _)| *other != header && nodes.contains(other)).collect();
        let own = nodes.iter().filter(|node| inner.iter().all(|(_, inner)| !inner.contains(node)));
        let body: Vec<_> = own.map(|&node| graph.code[node]).collect();
        Loop {
            divides: body.iter().any(|&it| graph.does(it, Instruction::starts_division)),
            is_checked: body.iter().any(|&it| graph.does(it, Instruction::reports_fault)),
            body,
        }
    };
    let described: Vec<Loop<'_>> = loops.iter().map(describe).collect();
    let unchecked: Vec<_> =
        loops.values().zip(&described).filter(|(_, it)| !it.is_checked).map(|(nodes, _)| nodes).collect();
    let is_hot = |(header, it): &(&usize, Loop<'_>)| {
        !it.is_checked || unchecked.iter().all(|nodes| nodes.contains(header))
    };
    loops.keys().zip(described).filter(is_hot).map(|(_, it)| it).collect()
}

#[cfg(test)]
mod tests {
    use pitchstone_codegen::toolchain::{Arch, sass_for_test};

    use super::*;

    /// Formats instructions as `cuobjdump` does, at addresses 0x10 apart.
    fn listing(lines: &[&str]) -> String {
        lines
            .iter()
            .enumerate()
            .map(|(index, line)| format!("  /*{:04x}*/  {line} ;\n", 16 * index))
            .collect()
    }

    fn addresses(sass: &str) -> Vec<Vec<u64>> {
        hot(sass).iter().map(|it| it.body.iter().map(|instruction| instruction.address).collect()).collect()
    }

    #[test]
    fn a_loop_leaves_out_its_inner_loops_and_a_branch_back_from_a_rare_path_is_none() {
        let nested =
            listing(&["NOP", "NOP", "FADD R0, R0, R1", "@P0 BRA 0x20", "@P1 BRA 0x10", "EXIT", "BRA 0x60"]);
        assert_eq!(addresses(&nested), [[0x10, 0x40], [0x20, 0x30]]);
        assert!(hot(&listing(&["@P0 BRA 0x30", "NOP", "EXIT", "NOP", "BRA 0x10"])).is_empty());
    }

    #[test]
    fn a_checked_loop_is_hot_only_if_it_can_have_no_fast_copy() {
        // The check's atomic is out of line, and returns to its loop.
        let mut lines = [
            "NOP",
            "NOP",
            "@P0 BRA 0x10",
            "@P1 BRA 0x60",
            "@P2 BRA 0x30",
            "EXIT",
            "ATOMG.E.CAS.64 PT, R2",
            "BRA 0x40",
        ];
        assert_eq!(addresses(&listing(&lines)), [[0x10, 0x20]]);
        lines[2] = "NOP";
        assert_eq!(addresses(&listing(&lines)), [[0x30, 0x40, 0x60, 0x70]]);
        let enclosed = ["NOP", "NOP", "@P0 ATOMG.E.CAS.64 PT, R2", "@P1 BRA 0x20", "@P2 BRA 0x10", "EXIT"];
        assert_eq!(addresses(&listing(&enclosed)), [[0x10, 0x40], [0x20, 0x30]]);
    }

    #[test]
    fn the_divisions_that_nvcc_makes_are_recognised() {
        let cases = [
            ("unsigned", "/ xs[i]", true),
            ("int", "% xs[i]", true),
            ("size_t", "/ xs[i]", true),
            ("size_t", "/ 7", false),
            ("float", "/ xs[i]", false),
        ];
        for (ty, division, expected) in cases {
            let source = format!(
                "extern \"C\" __global__ void k({ty}* xs, int n) {{ for (int i = 1; i < n; i++) xs[i] = xs[i - 1] {division}; }}"
            );
            let Some(sass) = sass_for_test("dividing", &source, Arch::SM_90) else { return };
            let loops = hot(&sass);
            assert!(
                !loops.is_empty() && loops.iter().all(|it| it.divides == expected),
                "{ty} {division}: {sass}"
            );
        }
    }
}
