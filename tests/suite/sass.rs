//! Reading what `cuobjdump -sass` prints.

/// The instructions, with their addresses.
pub fn instructions(sass: &str) -> Vec<(u64, &str)> {
    let lines = sass.lines().filter_map(|line| line.trim_start().strip_prefix("/*")?.split_once("*/"));
    lines
        .filter_map(|(address, rest)| {
            Some((u64::from_str_radix(address, 16).ok()?, rest.split_once(';')?.0.trim()))
        })
        .collect()
}

/// The instructions of the innermost loop around the first that holds `text`.
pub fn loop_around<'a>(sass: &'a str, text: &str) -> Vec<&'a str> {
    let code = instructions(sass);
    let inside = code.iter().find(|(_, instruction)| instruction.contains(text)).expect(sass).0;
    let target = |text: &str| u64::from_str_radix(text.split_once("BRA")?.1.rsplit_once("0x")?.1, 16).ok();
    let mut loops = code.iter().filter_map(|&(end, branch)| Some(target(branch)?..=end));
    let span = loops.find(|span| span.contains(&inside)).expect(sass);
    code.iter().filter(|(at, _)| span.contains(at)).map(|found| found.1).collect()
}
