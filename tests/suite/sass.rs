//! Helpers that parse the output of `cuobjdump -sass`, and find loops in it.

use std::ops::RangeInclusive;

/// Returns the address and the text of each instruction.
pub fn instructions(sass: &str) -> Vec<(u64, &str)> {
    let lines = sass.lines().filter_map(|line| line.trim_start().strip_prefix("/*")?.split_once("*/"));
    lines
        .filter_map(|(address, rest)| {
            Some((u64::from_str_radix(address, 16).ok()?, rest.split_once(';')?.0.trim()))
        })
        .collect()
}

/// Returns the address range of the loop that each branch closes. For a forward branch, the range is empty.
fn loops(code: &[(u64, &str)]) -> impl Iterator<Item = RangeInclusive<u64>> {
    let target = |text: &str| u64::from_str_radix(text.split_once("BRA")?.1.rsplit_once("0x")?.1, 16).ok();
    code.iter().filter_map(move |&(end, branch)| Some(target(branch)?..=end))
}

/// Returns the instructions of the innermost loop around the first instruction that contains `text`.
pub fn loop_around<'a>(sass: &'a str, text: &str) -> Vec<&'a str> {
    let code = instructions(sass);
    let inside = code.iter().find(|(_, instruction)| instruction.contains(text)).expect(sass).0;
    let span = loops(&code).find(|span| span.contains(&inside)).expect(sass);
    code.iter().filter(|(at, _)| span.contains(at)).map(|found| found.1).collect()
}

/// Returns the instructions of the shortest loop in which some instruction contains `text`.
pub fn shortest_loop_with<'a>(sass: &'a str, text: &str) -> Vec<&'a str> {
    let code = instructions(sass);
    let body = |span: RangeInclusive<u64>| {
        code.iter().filter(|(at, _)| span.contains(at)).map(|found| found.1).collect()
    };
    let bodies = loops(&code).map(body).filter(|body: &Vec<&str>| body.iter().any(|it| it.contains(text)));
    bodies.min_by_key(Vec::len).expect("no loop has it")
}
