//! Prints a launch plan as the body of a C++ function.

use std::fmt::Write;

use pitchstone_codegen::{HostPrinter, Plan};

use super::message;

/// Returns statements that compute the plan's steps and run its checks. A check that fails returns through
/// `call.fail`. Otherwise they set `blocks`, `lens`, the `planned` parameters, and any shared memory in `call`.
pub fn statements(plan: &Plan, printer: &mut HostPrinter) -> String {
    let mut text = String::new();
    for (index, &step) in plan.steps.iter().enumerate() {
        let _ = writeln!(text, "    {}", printer.step(index, step));
    }
    for (ok, site, details) in &plan.checks {
        let [a, b] = details.map(|detail| format!("(uint64_t){}", printer.operand(detail)));
        let (ok, pieces) = (printer.operand(*ok), message::list(site, [&a, &b]));
        let _ =
            writeln!(text, "    if (!{ok})\n        return call.fail(PITCHSTONE_INVALID_INPUT, {pieces});");
    }
    for (index, &len) in plan.lens.iter().enumerate() {
        let _ = writeln!(text, "    lens[{index}] = {};", printer.operand(len));
    }
    if let Some(bytes) = plan.shared_bytes {
        let _ = writeln!(text, "    call.shared_bytes = {};", printer.operand(bytes));
    }
    for &(counts, items, each) in &plan.work {
        let (counts, items) = (printer.operand(counts), printer.operand(items));
        let _ = writeln!(text, "    if ({counts}) blocks = blocksFor(blocks, {items}, {each});");
    }
    for &(position, value) in &plan.params {
        let _ = writeln!(text, "    planned[{position}] = (uint64_t){};", printer.operand(value));
    }
    text
}
